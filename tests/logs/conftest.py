import json
import shutil
from pathlib import Path

import pytest

from fastevals.cli import main


@pytest.fixture(autouse=True)
def among_logs(tmp_path, monkeypatch):
    """Each test runs among its own copies of what the tools wrote."""
    for tool in ("lm_eval", "inspect", "trec"):
        shutil.copytree(Path(__file__).with_name(tool), tmp_path / tool)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rows_of(capsys):
    """The rows of the table that a command line gives."""

    def run(line):
        assert main([*line.split(), "-o", "result.json"]) == 0, capsys.readouterr().err
        return json.loads(Path("result.json").read_text())

    return run
