from pathlib import Path

import pytest

import fastevals as fe
from fastevals.cli import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder, where FLIGHTS is the packaged sample."""
    flights = str(Path(fe.datasets.__file__).with_name("flights.parquet"))
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        status = main([*(flights if word == "FLIGHTS" else word for word in line.split()), *more])
        return status, *capsys.readouterr()

    return run
