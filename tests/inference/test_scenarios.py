"""A small, seeded run of every scenario of the coverage study."""

import math

import pytest

from benchmarks.scenarios.catalogue import FAMILIES
from tests.checks import nonempty

TRIALS = 200
SCENARIOS = [scenario for family in FAMILIES.values() for scenario in family.SCENARIOS]


@pytest.mark.slow
@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.title)
def test_each_scenario_reaches_its_aim(scenario):
    by_chance = 2.5 * math.sqrt(scenario.aim * (100 - scenario.aim) / TRIALS)
    for metric, outcome in nonempty(scenario.run(TRIALS).items()):
        assert outcome.covered >= scenario.aim - by_chance, metric
        if scenario.ordinary:
            assert 0.85 < scenario.widening(metric, outcome) < 1.15, metric
