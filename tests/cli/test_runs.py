import json
from pathlib import Path

import pytest

RUNS = "model,seed,gain\na,1,1\na,2,2\na,3,3\nb,1,7\nb,2,9\nb,3,8\n"
LINE = "compare-runs runs.csv --metric gain --run seed"


@pytest.fixture(autouse=True)
def _runs(command):
    Path("runs.csv").write_text(RUNS)


@pytest.mark.parametrize(("direction", "verdict"), [("higher", "better"), ("gain=lower", "worse")])
def test_the_verdict_follows_the_direction(command, direction, verdict):
    status, out, _ = command(f"{LINE} --direction {direction} --format json")
    (row,) = json.loads(out)
    assert (status, row["value"], row["verdict"]) == (0, 6, verdict)


def test_other_tables_and_plots(command):
    more = "--direction higher --test corrected_t"
    assert "n_train" in command(f"{LINE} {more}")[2]
    _, out, _ = command(f"{LINE} --direction higher --show diagnostics --plot runs.png")
    assert "welch" in out
    assert Path("runs.png").stat().st_size


def test_an_unknown_direction_is_bad_input(command):
    status, _, error = command(LINE)
    assert status == 2
    assert "which way is better" in error
