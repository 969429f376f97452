import pandas as pd

import fastevals as fe
from tests.checks import assert_close
from tests.samples_of_battles import NAMED, battles

RATINGS = "ratings battles.csv --left a --right b --outcome vote"


def test_each_flag_reaches_the_verb(command):
    (rows := battles(0)).to_csv("battles.csv")
    flags = "--controls length style --crossed prompt voter --by topic --sample-weight weight"
    flags += " --count times --missing drop --level 0.9 --bootstrap 200 -o board.parquet"
    assert command(f"{RATINGS} {flags}")[0] == 0
    options = {"controls": ["length", "style"], "cluster": fe.Crossed("prompt", "voter")}
    options |= {"by": "topic", "sample_weight": "weight", "count": "times", "level": 0.9}
    expected = fe.ratings(rows, **NAMED, **options, interval=fe.Bootstrap(200)).to_pandas()
    assert_close(pd.read_parquet("board.parquet").lower, expected.lower)


def test_gates_and_refusals_set_the_status(command):
    battles(0).to_csv("battles.csv")
    assert command(f"{RATINGS} --cluster prompt --require rating[model=m4]>1000")[0] == 0
    assert command(f"{RATINGS} --serial date --require rating[model=m0]>1000")[0] == 1
    status, _, error = command(f"{RATINGS} --require accuracy>0.5")
    assert (status, "The choices are 'rating'" in error) == (2, True)
