import numpy as np
import pytest

from discover.audit.alarms.stability import stability
from discover.grammar.program import Role

from .bench import TIMES, case, case_of, program, rate, record, ring, scorer_of, sense, swing

FREE = rate(("linear", 1))


@pytest.mark.parametrize(("damping", "terms"), [(0, ["spring"]), (0.1, ["spring", "viscous"])])
def test_passive_laws_stay_bounded_for_a_hundred_records(damping, terms):
    alarm = stability(case(ring(damping), *terms))
    assert not alarm.fired
    assert alarm.message == "Over 100 times the record, the motion stays bounded."


def test_reports_the_time_of_a_blow_up():
    square = rate(("square", 0))
    scorer = scorer_of(record(sense(1 / (1 - 0.02 * TIMES), noise=1e-4)))
    alarm = stability(case_of(scorer, program(Role.LEVEL, square), {f"{square}/r": 0.02}))
    assert alarm.fired
    assert float(alarm.message.split("t = ")[1].split(". ")[0]) == pytest.approx(50, abs=0.05)


@pytest.mark.parametrize(("growth", "seen"), [(0.003, "recorded range"), (3e-4, "energy drifts")])
def test_growth_too_slow_to_see_in_the_record_fires(growth, seen):
    alarm = stability(case(ring(-growth), "spring", FREE))
    assert alarm.fired
    assert seen in alarm.message


def test_a_limit_cycle_is_stable():
    brake = rate(("linear", 1), ("square", 0))
    start = {"spring(0)/k": 1, f"{FREE}/r": 1, f"{brake}/r": -1}
    x = swing(lambda t, x, v: -x + (1 - x * x) * v)
    assert not stability(case(x, "spring", FREE, brake, start=start)).fired


def test_a_free_fall_is_not_an_instability():
    alarm = stability(case(-0.5 * TIMES**2, "weight", start={"weight(0)/g": 1}))
    assert not alarm.fired
    assert "steadily" in alarm.message


def test_dry_friction_comes_to_rest():
    x = swing(lambda t, x, v: -2.25 * x - 0.04 * np.tanh(300 * v))
    alarm = stability(case(x, "spring", "coulomb", start={"coulomb(0)/mu": 0.04}))
    assert alarm.ran
    assert not alarm.fired
