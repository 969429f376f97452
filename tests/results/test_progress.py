import sys

import pytest

import fastevals as fe
from fastevals.studies import _running
from tests.samples import columns


@pytest.mark.parametrize(
    ("progress", "terminal", "delay", "shown"),
    [
        (None, True, 0, True),
        (None, True, 1e9, False),
        (None, False, 0, False),
        (False, True, 0, False),
        (True, False, 1e9, True),
    ],
)
def test_the_bar_shows_only_when_someone_waits(
    capsys, monkeypatch, progress, terminal, delay, shown
):
    monkeypatch.setattr(_running, "_DELAY_SECONDS", delay)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    fe.evaluate(**columns("numbers"), interval="bootstrap", progress=progress)
    out, err = capsys.readouterr()
    assert (out, "Resampling" in err, bool(err)) == ("", shown, shown)
