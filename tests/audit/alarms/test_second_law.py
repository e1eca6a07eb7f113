import numpy as np
import pytest

from discover.audit.alarms.second_law import pumped_share, second_law
from discover.grammar.program import Role

from .bench import (
    TIMES,
    B,
    body,
    case,
    case_of,
    program,
    rate,
    record,
    ring,
    scorer_of,
    sense,
    swing,
)

FREE = rate(("linear", 1))


@pytest.mark.parametrize("terms", [("spring",), ("spring", "process_noise")])
def test_a_sign_free_port_finds_a_weak_violator(terms):
    alarm = second_law(case(ring(-0.003), *terms))
    assert alarm.fired
    assert float(alarm.message.split("comes out as ")[1].split()[0]) == pytest.approx(-0.003, 0.1)


def test_an_active_force_in_the_selected_program_fires():
    x = swing(lambda t, x, v: -x + (1 - x * x) * v)
    brake = rate(("linear", 1), ("square", 0))
    start = {"spring(0)/k": 1, f"{FREE}/r": 1, f"{brake}/r": -1}
    found = case(x, "spring", FREE, brake, start=start)
    assert second_law(found).fired
    assert pumped_share(found.scorer, found.selected) == pytest.approx(0.5, abs=0.06)  # a cycle


@pytest.mark.parametrize(
    ("damping", "terms"),
    [(0, ["spring"]), (0.1, ["spring", "viscous"]), (0.1, ["spring", FREE]), (0.003, ["spring"])],
)
def test_lossless_and_lossy_motion_is_quiet_however_it_is_spelt(damping, terms):
    assert not second_law(case(ring(damping), *terms, start={f"{FREE}/r": -0.1})).fired


def test_energy_from_a_known_drive_is_no_violation():
    x = swing(lambda t, x, v: -2.25 * x + 0.1 * np.cos(1.5 * t), start=0.1)
    assert np.ptp(x[-200:]) > 3 * np.ptp(x[:200])
    assert not second_law(case(x, "spring", "forcing", start={B: 0.1}, u=np.cos(1.5 * TIMES))).fired


def test_a_rate_term_that_is_really_a_spring_is_no_violation():
    stiffening = rate(("linear", 0), ("magnitude", 0))
    x = swing(lambda t, x, v: -2.25 * x - 0.3 * x * abs(x))
    assert not second_law(case(x, "spring", stiffening, start={f"{stiffening}/r": -0.3})).fired


def test_correlated_noise_is_no_violation():
    for seed in range(10):
        scorer = scorer_of(record(sense(ring(0), seed, memory=0.95)))
        assert not second_law(case_of(scorer, body("spring"))).fired


def test_growth_without_an_energy_is_not_judged():
    growth = rate(("linear", 0))
    scorer = scorer_of(record(sense(np.exp(0.05 * TIMES))))
    alarm = second_law(case_of(scorer, program(Role.LEVEL, growth), {f"{growth}/r": 0.05}))
    assert not alarm.fired
    assert "does not apply" in alarm.message
