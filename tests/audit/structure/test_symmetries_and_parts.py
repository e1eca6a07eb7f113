"""What a review says of the symmetries and the parts of a law."""

import numpy as np
import pandas as pd
import pytest
from support import TIMES, find, modules, noisy, scorer_of, swing

import discover
from discover.audit.alarms.alarm import Case
from discover.audit.structure.parts import by_gain, removals
from discover.audit.structure.symmetry import symmetries
from discover.grammar.program import Program, Role, Slot, Term

T = TIMES[:200]


def parts(case):
    return by_gain(part for work in removals(case) for part in work(case))


def reviewed(data, **options):
    return find(data, alarms=True, **options).result.review


def by_name(review):
    return {symmetry.name: symmetry for symmetry in review.symmetries}


def gains(review, kind):
    return {part.name: part.gain_nats for part in review.parts if part.kind == kind}


def orbit(anisotropy, module, **start):
    """The world's law, fitted without a search."""
    table = discover.sample_world("orbit", {"anisotropy": anisotropy, "samples": 400}).table
    scorer = scorer_of(discover.peek(table).dataset)
    terms = (Term("sensor_noise", (0,)), Term("sensor_noise", (1,)), Term(module, (0, 1)))
    program = Program((Slot(Role.POSITION),) * 2, terms)
    starts = [{f"{module}(0,1)/{name}": value for name, value in start.items()}]
    return Case(scorer, scorer.score(program, scorer.lower(program), starts), ())


def test_a_central_force_conserves_angular_momentum():
    case = orbit(0, "kepler", GM=1.0)
    _, rotation = symmetries(case)
    assert (rotation.name, rotation.conserved) == ("rotation of x and y", "angular momentum")
    assert max(rotation.equivariance, rotation.cocycle) < 1e-6
    assert abs(rotation.paired_nats) < 0.05
    assert rotation.drift < 0.02
    assert {p.name for p in parts(case) if p.kind == "object" and p.gain_nats > 50} == {"x", "y"}


def test_an_anisotropic_force_conserves_only_energy():
    (found,) = symmetries(orbit(0.3, "squeezed_kepler", GM=1.0, squeeze=1.2))
    assert (found.name, found.conserved) == ("shift of time", "energy")
    assert found.drift < 0.03


def test_the_search_finds_a_central_force():
    assert "kepler" in modules(find(discover.sample_world("orbit").table, rounds=2))


def test_a_damped_spring_scales_and_conserves_nothing():
    review = reviewed({"t": T, "x": noisy(swing(T)[0])})
    assert by_name(review).keys() == {"shift of time", "scaling"}
    assert not any(symmetry.conserved for symmetry in review.symmetries)
    assert gains(review, "term").keys() == {"linear spring", "linear damping"}
    assert min(gains(review, "term").values()) > 20


def test_a_drive_breaks_the_shift_of_time():
    x = swing(T, force=lambda t, x, v: np.cos(0.7 * t))[0]
    review = reviewed({"t": T, "x": noisy(x), "u": np.cos(0.7 * T)}, input="u")
    assert "shift of time" not in by_name(review)


@pytest.mark.parametrize(("second", "shared"), [(2.25, True), (2.4, False)])
def test_one_law_for_all_runs_gains_only_if_they_share_it(second, shared):
    runs = [
        pd.DataFrame({"run": run, "t": T, "x": noisy(swing(T, k=k)[0], seed=run)})
        for run, k in enumerate((2.25, second))
    ]
    (gain,) = gains(reviewed(pd.concat(runs), run="run"), "concept").values()
    assert (gain > 0) == shared


def test_noise_has_no_parts_and_no_symmetries():
    review = reviewed({"t": T, "x": np.random.default_rng(0).standard_normal(len(T))})
    assert review.parts == review.symmetries == ()
