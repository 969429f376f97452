import pytest

from fastevals.states import table


@pytest.fixture
def few_units(monkeypatch):
    """So that a few thousand clusters are hashed, as they were in format 2."""
    monkeypatch.setattr(table, "MOST_UNITS", 1024)
