import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import discover
from discover.evaluators.devices import Device
from discover.evaluators.fields.bases import Beam
from discover.evaluators.fields.filtering import Filter
from discover.evaluators.fields.scorer import FieldScorer, modules
from discover.evaluators.fields.stepping import exponentials
from discover.evaluators.fields.weak import time_tests
from discover.evaluators.fields.windows import filled
from discover.evaluators.preparation.every_row import EveryRow
from discover.evaluators.results import Fit, Scored
from discover.grammar.code import decode, encode
from discover.grammar.fields.system import VANISHING
from discover.grammar.language import Language
from discover.grammar.program import Program, Term

FRAME = [("conjugate", 1, 0), ("flux", 0, 1, 0, 0), ("velocity", 0, 1), ("located", 0, 0)]
FRAME += [("member", 1, 0), ("heavy", 0), ("square", 1)]
ENERGIES = [
    ("square", 0), ("gradient", 0), ("curvature", 1), ("carried", 0, 1), ("cube", 0),
    ("quartic", 1), ("cosine", 0), ("product", 0, 1), ("electric", 2, 1), ("poisson",),
    ("magnetic", 1, 2, 0, 1), ("rotation", 1, 2), ("potential", 0), ("trap", 0), ("slope", 0),
    ("pair_spring", 1), ("pair_inverse", 0), ("pair_power", 0), ("pair_cosine", 0),
    ("dispersion", 0, 1), ("intensity", 0, 1, 1), ("medium", 0, 1, 0, 2), ("well", 0, 1, 0, 3),
]  # fmt: skip
PORTS = [("damping", 1), ("diffusion", 1), ("friction", 2)]
QUICK = settings(max_examples=20, deadline=None, derandomize=True)


def scorer_for(data):
    dataset = discover.peek(data).dataset
    return FieldScorer(Language(0, 0, modules(dataset)), dataset, EveryRow().every_row(dataset))


def program_of(terms):
    return Program((), tuple(Term(name, tuple(site)) for name, *site in terms))


@pytest.fixture(scope="module")
def scorer():
    return scorer_for(
        discover.sample_world("cavity", {"runs": 1, "samples": 16, "particles": 3}).data
    )


def law_of(scorer, terms, seed=0, device=None):
    """A program with random positive constants, and a state to apply it to."""
    model, random = scorer.model(program_of([*FRAME, *terms])), np.random.default_rng(seed)
    filter = Filter(scorer.survey, model, scorer.survey.windows, Device(device))
    law = filter.law({key: random.uniform(0.3, 0.9) for key in sorted(model.constants)})
    return law, filter.start(law, filter.gains(law))


def power(law, state):
    """The rate of the energy, as a share of what the fields' motion alone would give."""
    rates, h = law.rates(state), 1e-8

    def change(*shares):
        parts = list(zip(state, shares, rates, strict=True))
        ends = [law.energy([z + sign * h * s * r for z, s, r in parts]) for sign in (1, -1)]
        return (ends[0] - ends[1]).item() / (2 * h)

    return change(1, 1) / (abs(change(1, 0)) + abs(law.energy(state).item()))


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
    (law, state), (other, tensors) = (law_of(scorer, terms, device=on) for on in (None, "cpu"))
    for own, theirs in zip(law.rates(state), other.rates(tensors), strict=True):
        assert np.allclose(own, theirs.numpy(), rtol=1e-10)


def test_a_program_costs_just_the_bits_of_its_code(scorer):
    program = program_of([*FRAME, *PORTS, ("transport", 0, 1, 1, 0), ("varying", 0, 2, 1, 5)])
    bits = encode(scorer.language, program)
    assert decode(scorer.language, iter(bits)) == program
    assert scorer.structure_nats(program) == pytest.approx(len(bits) * np.log(2))


@QUICK
@given(st.lists(st.sampled_from([17, 19, 21]), min_size=1, max_size=3, unique=True))
def test_modes_hold_a_field_and_its_squares(sizes):
    field = np.random.default_rng(0).standard_normal((12, *sizes))
    axes = {name: np.arange(size) for name, size in zip("xyz", sizes, strict=False)}
    scene = scorer_for({"t": np.arange(12), "u": field, **axes}).scene
    space = scene.space([None] * len(sizes), sizes)
    modes = space.encode(field)
    assert np.allclose(space.decode(modes), field)
    assert np.sum(np.abs(modes * space.scale) ** 2) == pytest.approx(np.sum(field**2))


@QUICK
@given(st.integers(0, 99), st.floats(-3, 3))
def test_the_exponentials_are_those_of_scipy(seed, size):
    z = (np.random.default_rng(seed).standard_normal((2, 2)) - 3 * np.eye(2)) * 10**size
    blocks = np.eye(8, k=2)
    blocks[:2, :2] = z
    found = [*exponentials(z[..., None, None, None])][1]
    true = expm(blocks)[:2] - np.eye(2, 8)
    assert np.allclose(np.hstack([each[..., 0, 0, 0] for each in found]), true, atol=1e-11)


@QUICK
@given(st.integers(2, 32), st.integers(0, 99))
def test_the_weak_form_is_exact_for_a_line_at_any_times(rows, seed):
    times = np.cumsum(np.random.default_rng(seed).uniform(0.7, 1.3, rows))
    tests, slopes = time_tests(times)
    assert np.allclose(slopes @ (3 * times - 5), 3 * tests.sum(axis=1), atol=1e-3)


def test_gaps_are_filled_smoothly():
    field = np.sin(np.add.outer(0.1 * np.arange(30), 0.2 * np.arange(20)))
    holes = np.where(np.random.default_rng(0).random(field.shape) < 0.2, np.nan, field)
    assert np.abs(filled(holes) - field).max() < 0.01


@pytest.mark.parametrize(
    ("end", "values", "ghost"),
    [
        (("wall", 0, 0, 1, 1), {}, lambda u: 0),
        (("held", 0, 0, 1, 1), {"g": -0.7}, lambda u: -0.7),
        (("robin", 0, 0, 1), {"g": 0.3, "h": -2.0}, lambda u: -2 * (u - 0.3)),
    ],
    ids=["insulated", "flux", "robin"],
)
def test_a_free_run_between_two_ends_follows_fine_differences(end, values, ghost):
    """u' = 0.05 u_xx - 0.4 u u_x, with u = 1 at x = 0."""
    x, t = np.linspace(0, 1, 321), np.linspace(0, 1, 21)

    def rates(_, u):
        wide = np.r_[2 - u[1], u, u[-2] + 2 * x[1] * ghost(u[-1])]
        return 0.05 * np.diff(wide, 2) / x[1] ** 2 - 0.4 * u * (wide[2:] - wide[:-2]) / (2 * x[1])

    start = 1 + np.sin(1.5 * np.pi * x) ** 3 / 2
    true = solve_ivp(rates, (0, 1), start, "LSODA", t, rtol=1e-9, lband=1, uband=1).y.T[:, ::8]
    scorer = scorer_for({"t": t, "x": x[::8], "u": true})
    program = program_of([("diffusion", 0), ("transport", 0, 0, 0, 0), ("held", 0, 0, 0, 0), end])
    known = {"diffusion(0)/k": 0.05, "transport(0,0,0,0)/k": -0.4, "held(0,0,0,0)/g": 1.0}
    known |= {Term(end[0], end[1:]).key(name): value for name, value in values.items()}
    scored = Scored(program, scorer.lower(program), Fit(known, {}, 0.0), 0.0, 0.0)
    free = scorer.imagine(scored, scorer.dataset.runs[0]).observed["u"]
    assert np.abs(free - true)[1:].max() < 5e-3


@pytest.mark.parametrize(
    ("ends", "first"),
    [
        ((2, 3), [1.8751, 4.6941]),
        ((2, 2), [4.7300, 7.8532]),
        ((3, 3), [0, 0, 4.7300]),
        ((0, 3), [0, 3.9266]),
        ((2, 1), [2.3650, 5.4978]),
    ],
)
def test_a_beam_has_the_tabulated_modes(ends, first):
    beam = Beam(1.0, 2.0, np.linspace(1, 3, 30), ends, 20, 31)
    assert 2 * beam.k[: len(first)] == pytest.approx(first, abs=1e-4)
    for place, end in zip((1.0, 3.0), ends, strict=True):
        for order in VANISHING[end]:
            assert np.allclose(beam.functions(np.array([place]), order), 0, atol=1e-6)
    modes, fourth = (beam.functions(beam.grid, order)[:, :20] for order in (0, 4))
    assert np.allclose(fourth, modes * beam.symbol(4))
