import json

import fastevals as fe

DELAY = "FLIGHTS --y-true delay --y-pred delay_boosted --missing drop --metric mse"
ROWS = fe.Predictions(fe.datasets.flights(), y_true="delay", y_pred="delay_boosted", missing="drop")


def rows(result):
    return result.to_arrow().to_pylist()


def test_subsample(command):
    line = f"subsample {DELAY} --fractions 0.1 0.5 --repeats 7 --seed 2"
    expected = fe.subsample(ROWS, metrics="mse", fractions=[0.1, 0.5], repeats=7, seed=2)
    assert json.loads(command(f"{line} --format json")[1]) == rows(expected)
    assert json.loads(command(f"{line} --format json --summary")[1]) == rows(expected.summary)
    assert "corrected_spread" in command(line)[1]


def test_sample_size(command):
    out = command(f"sample-size {DELAY} --margin 0.05 --relative --format json")[1]
    assert json.loads(out) == rows(fe.sample_size(ROWS, metrics="mse", margin=0.05, relative=True))
