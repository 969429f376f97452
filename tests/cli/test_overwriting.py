"""What an output may replace."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {"y": np.arange(60) % 2, "a": RANDOM.random(60), "b": RANDOM.random(60), "g": np.arange(60) % 3}
)
COLUMNS = "rows.csv --y-true y --y-score a"
WRITERS = {
    "other.csv": lambda name: ROWS.add_prefix("their_").to_csv(name, index=False),
    "other.txt": lambda name: np.savetxt(name, ROWS.a),
    "other.parquet": ROWS.to_parquet,
    "other.arrow": ROWS.to_feather,
    "other.json": lambda name: ROWS.to_json(name, orient="records"),
}


@pytest.fixture(autouse=True)
def rows(command):
    ROWS.to_csv("rows.csv", index=False)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "line", ["evaluate {} -o", "accumulate {} -o", "evaluate {} --require brier<1 --verdicts"]
)
def test_predictions_are_spared(line, name, command):
    WRITERS[name](name)
    before = Path(name).read_bytes()
    status, _, error = command(line.format(COLUMNS), name)
    assert (status, Path(name).read_bytes()) == (2, before)
    assert "delete this one first" in error


def test_a_result_spares_a_state(command):
    assert command(f"accumulate {COLUMNS} -o total.arrow")[0] == 0
    assert command(f"evaluate {COLUMNS} -o total.arrow")[0] == 2
    assert command("evaluate total.arrow")[0] == 0


@pytest.mark.parametrize("name", ["out.csv", "out.json", "out.parquet", "out.txt"])
@pytest.mark.parametrize(
    "line",
    [
        "evaluate {} --require brier<1 --verdicts",
        "evaluate {} --by g -o",
        "compare {} --y-score b --metric brier -o",
        "compare {} --y-score b --agreement -o",
        "leaderboard {} --y-score b --metric brier -o",
        "slices {} --min-rows 10 --by g --metric brier -o",
        "drift {} --every 30 --metric brier -o",
        "drift rows.csv --y-score a --every 30 -o",
        "confusion {} -o",
        "sweep {} -o",
        "sweep {} --at 0.5 -o",
        "sweep {} --best f1 -o",
        "calibration {} -o",
        "sample-size {} --metric brier --margin 0.1 -o",
        "subsample {} --metric brier --repeats 3 -o",
    ],
)
def test_an_earlier_result_is_replaced(line, name, command):
    for _ in range(2):
        status, _, error = command(line.format(COLUMNS), name)
        assert status == 0, error


def test_two_outputs_need_two_files(command):
    line = f"evaluate {COLUMNS} --require brier<1 -o out.csv --verdicts"
    assert command(line, "./out.csv")[0] == 2
    assert not Path("out.csv").exists()


@pytest.mark.skipif(os.name == "nt" or os.getuid() == 0, reason="root may write any file")
@pytest.mark.parametrize("line", ["evaluate {} -o out.csv", "accumulate {} -o out.arrow"])
def test_write_protection_holds(line, command):
    assert command(line.format(COLUMNS))[0] == 0
    Path(line.split()[-1]).chmod(0o444)
    status, _, error = command(line.format(COLUMNS))
    assert status == 2
    assert "Permission denied" in error


@pytest.mark.parametrize("flag", ["--y_score b", "--y_score=b", "--y-score b"])
def test_a_typed_flag_replaces_the_configs_in_any_spelling(flag, command):
    Path("eval.toml").write_text('y-true = "y"\ny_score = "a"\noutput = "unused.csv"\n')
    assert command(f"evaluate rows.csv --config eval.toml {flag} -oout.csv")[0] == 0
    assert set(pd.read_csv("out.csv")["model"]) == {"b"}
