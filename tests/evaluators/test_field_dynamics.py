import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import discover
from discover.evaluators.dataset import Axis
from discover.evaluators.devices import Device
from discover.evaluators.fields.dynamics import FieldDynamics
from discover.evaluators.fields.model import FieldModel
from discover.evaluators.fields.scorer import FieldScorer, modules
from discover.evaluators.fields.space import Space
from discover.evaluators.preparation.every_row import EveryRow
from discover.grammar.language import Language
from discover.grammar.program import Program, Term

FRAME = [("conjugate", 1, 0), ("flux", 0, 1, 0, 0), ("velocity", 0, 1), ("located", 0, 0)]
FRAME += [("member", 1, 0), ("heavy", 0), ("square", 1)]
ENERGIES = [
    ("square", 0), ("gradient", 0), ("curvature", 1), ("carried", 0, 1), ("cube", 0),
    ("quartic", 1), ("cosine", 0), ("product", 0, 1), ("electric", 2, 1), ("poisson",),
    ("magnetic", 1, 2, 0, 1), ("rotation", 1, 2), ("potential", 0), ("trap", 0), ("slope", 0),
    ("pair_spring", 1), ("pair_inverse", 0), ("pair_power", 0), ("pair_cosine", 0),
]  # fmt: skip
PORTS = [("damping", 1), ("diffusion", 1), ("friction", 2)]


@pytest.fixture(scope="module")
def scorer():
    data = discover.sample_world("cavity", {"runs": 1, "samples": 16, "particles": 3}).data
    dataset = discover.peek(data).dataset
    return FieldScorer(Language(0, 0, modules(dataset)), dataset, EveryRow().every_row(dataset))


def law_of(scorer, terms, seed=0, device=None):
    """A program with random positive constants, and a state to apply it to."""
    program = Program((), tuple(Term(name, tuple(site)) for name, *site in [*FRAME, *terms]))
    model, w = FieldModel(scorer.setting, program), scorer.survey.windows
    random, on = np.random.default_rng(seed), Device(device)
    values = {key: random.uniform(0.3, 0.9) for key in sorted(scorer.neutral(model))}
    return (
        FieldDynamics(model, values, w.context, 3, on),
        on.put(w.fields[:, :1]),
        on.put(w.objects[:, :1]),
    )


def power(law, *state):
    """The rate of the energy, as a share of what the fields' motion alone would give."""
    rates, h = law.rates(*state, 0.0, []), 1e-8

    def change(*shares):
        ends = (
            law.energy(
                *(
                    z + sign * h * share * r
                    for z, share, r in zip(state, shares, rates, strict=True)
                )
            )
            for sign in (1, -1)
        )
        return (next(ends) - next(ends)).item() / (2 * h)

    return change(1, 1) / (abs(change(1, 0)) + abs(law.energy(*state).item()))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(st.sampled_from(ENERGIES), max_size=6), st.integers(0, 99))
def test_any_energies_are_conserved_whatever_their_constants(scorer, terms, seed):
    assert abs(power(*law_of(scorer, sorted(terms), seed))) < 1e-5


@pytest.mark.parametrize("port", PORTS)
def test_a_port_lowers_the_energy(scorer, port):
    assert power(*law_of(scorer, [("gradient", 0), ("electric", 2, 1), port])) < -1e-3


def test_torch_gives_the_rates_that_numpy_does(scorer):
    pytest.importorskip("torch")
    terms = [*ENERGIES, *PORTS, ("drag", 1), ("transport", 0, 1, 1, 0), ("linear", 0, 1, 3, 0)]
    (law, *state), (other, *tensors) = (law_of(scorer, terms, device=on) for on in (None, "cpu"))
    for own, theirs in zip(law.rates(*state, 0.0, []), other.rates(*tensors, 0.0, []), strict=True):
        assert np.allclose(own, theirs.numpy(), rtol=1e-10)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.integers(4, 9), min_size=1, max_size=3))
def test_modes_hold_a_field_and_its_squares(sizes):
    space = Space.of([Axis(f"x{i}", "sites", tuple(range(n))) for i, n in enumerate(sizes)])
    field = np.random.default_rng(0).standard_normal(sizes)
    modes = space.encode(field)
    assert np.allclose(space.decode(modes), field)
    assert np.sum(np.abs(modes * space.scale) ** 2) == pytest.approx(np.sum(field**2))
