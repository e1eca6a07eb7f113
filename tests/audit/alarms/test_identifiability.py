from dataclasses import replace

import numpy as np
import pytest

from discover.audit.alarms.excitation.twins import twins
from discover.audit.alarms.identifiability import identifiability
from discover.grammar.program import Role

from .bench import (
    TIMES,
    B,
    K,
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

SIGNED, UNSIGNED = (rate(("linear", 0), (name, -1)) for name in ("linear", "magnitude"))


def coupled(settings, term):
    times, runs = TIMES[:200], []
    for seed, g in enumerate(settings):
        x = swing(lambda t, x, v, g=g: -(2.25 + g) * x - 0.1 * v, times=times)
        runs.append(replace(record(sense(x, seed), times), context={"G": g}))
    return case_of(scorer_of(*runs), body("spring", "viscous", term), {f"{term}/r": -1})


def test_a_well_excited_law_is_quiet():
    assert not identifiability(case(ring(), "spring", "viscous")).fired


@pytest.mark.parametrize(("starts", "fired"), [((0.55,), True), ((0.02, 0.7, 2.5), False)])
def test_one_relaxation_cannot_tell_a_logistic_law_from_a_linear_one(starts, fired):
    t, grow, lag = TIMES[:120], rate(("linear", 0), ("shifted", 0)), rate(("shifted", 0))
    runs = (record(sense(1 / (1 + (1 / x - 1) * np.exp(-t)), noise=0.1), t) for x in starts)
    start = {f"{grow}/r": -1, f"{lag}/r": -1, "shifted(0)/K": 1}
    laws = [program(Role.LEVEL, term) for term in (grow, lag)]
    alarm = identifiability(case_of(scorer_of(*runs), laws[0], start, laws[1:]))
    assert alarm.fired == ("visits too few states" in alarm.message) == fired


def test_names_a_constant_that_is_barely_excited():
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v - 0.5 * x**3, start=0.01)
    alarm = identifiability(case(x, "spring", "viscous", "cubic_spring"))
    assert alarm.fired
    assert "barely excite cubic_spring(0)/k3" in alarm.message


def test_names_constants_that_only_appear_together():
    found = case(
        ring(start=0.01), "spring", "pendulum", "viscous", start={K: 1, "pendulum(0)/k": 1.25}
    )
    alarm = identifiability(found)
    assert alarm.fired
    group = alarm.message.split(" only appear together")[0]
    assert set(group.split(" and ")) == {K, "pendulum(0)/k"}


def test_a_drive_in_phase_with_the_clock_needs_no_sine_part():
    epoch = scorer_of(record(ring())).protocol.scales.epoch
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v + 0.5 * np.cos(0.9 * (t - epoch)))
    start = {"periodic(0)/omega": 0.9, "periodic(0)/Fc": 0.5}
    found = case(x, "spring", "viscous", "periodic", start=start)
    assert abs(found.selected.fit.values["periodic(0)/Fs"]) < 0.003
    assert not identifiability(found).fired


@pytest.mark.parametrize(("term", "other"), [(SIGNED, UNSIGNED), (UNSIGNED, SIGNED)])
def test_a_positive_context_cannot_tell_g_from_its_magnitude(term, other):
    found = coupled((0.5, 1.0, 2.0), term)
    alarm, (twin,) = identifiability(found), twins(found.scorer, found.selected)
    assert alarm.fired
    assert "in G and in |G|" in alarm.message
    assert twin.scored.program == body("spring", "viscous", other)
    assert twin.scored.fit.data_nats == pytest.approx(found.selected.fit.data_nats, abs=0.05)


def test_a_negative_context_has_a_twin_of_the_other_sign():
    found = coupled((-0.5, -1.0, -1.5), SIGNED)
    (twin,) = twins(found.scorer, found.selected)
    assert twin.scored.fit.values[f"{UNSIGNED}/r"] == pytest.approx(1, abs=0.01)


def test_a_context_of_both_signs_is_quiet():
    assert not identifiability(coupled((-1.0, 0.5, 2.0), SIGNED)).fired


@pytest.mark.parametrize(
    ("terms", "named"),
    [(("spring", "viscous"), [K]), (("spring", "viscous", "forcing"), [K, B])],
)
def test_feedback_names_the_constants_whichever_were_kept(terms, named):
    alarm = identifiability(case(ring(), *terms, start={B: 0.1}, u=-1.25 * ring()))
    assert alarm.fired
    sentence = alarm.message.split("cannot be separated")[0]
    assert all(word in sentence for word in ["u follows x", *named])


def test_feedback_from_the_velocity_names_the_damping():
    alarm = identifiability(case(ring(), "spring", "viscous", u=np.gradient(ring(), TIMES)))
    assert "u follows x', as under feedback, so viscous(0)/c" in alarm.message


def test_a_little_independent_input_separates_them():
    dither = 0.05 * np.sin(0.9 * TIMES)
    x = swing(lambda t, x, v: -2.25 * x - 0.1 * v + 0.05 * np.sin(0.9 * t))
    found = case(x, "spring", "viscous", "forcing", start={K: 1, B: 1}, u=dither - 1.25 * x)
    assert found.selected.fit.values[K] == pytest.approx(1, abs=0.03)
    assert not identifiability(found).fired
