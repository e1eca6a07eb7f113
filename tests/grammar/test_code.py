"""The structure code is a prefix code."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from programs import ANY_VALUES, LANGUAGE, programs, quick

from discover.grammar import edits
from discover.grammar.code import decode, encode, structure_nats
from discover.grammar.knowledge import Knowledge
from discover.grammar.language import Language
from discover.grammar.modules import rates
from discover.grammar.program import Program, Role, Slot, Term


@quick
@given(programs(), programs())
def test_two_codes_in_a_row_decode_to_both_programs(first, second):
    bits = iter(encode(LANGUAGE, first) + encode(LANGUAGE, second))
    assert (decode(LANGUAGE, bits), decode(LANGUAGE, bits), list(bits)) == (first, second, [])


@quick
@given(programs())
def test_a_code_that_is_cut_short_is_no_code(program):
    with pytest.raises(ValueError, match="do not start"):
        decode(LANGUAGE, iter(encode(LANGUAGE, program)[:-1]))


@quick
@given(programs())
def test_adding_a_term_never_shortens_the_code(program):
    for child in edits.additions(LANGUAGE, program):
        if set(child.terms) > set(program.terms):
            more = structure_nats(LANGUAGE, child) - structure_nats(LANGUAGE, program)
            added = {term.module for term in set(child.terms) - set(program.terms)}
            assert more > 0 or (more == 0 and added == {"offset"})


def test_krafts_inequality_over_every_short_code_and_a_plug_in():
    language, found = Language(1, 1, LANGUAGE.modules), set()
    for bits in itertools.product("01", repeat=15):
        try:
            found.add(decode(language, iter(bits)))
        except ValueError:
            continue
    start = edits.bare(language, Role.POSITION)
    near = edits.neighbours(language, start, ANY_VALUES)
    found.update(near, *(edits.neighbours(language, p, ANY_VALUES) for p in near))
    codes = sorted(encode(language, program) for program in found)
    assert any(term.module == "cubic_loss" for program in found for term in program.terms)
    assert not any(b.startswith(a) for a, b in itertools.pairwise(codes))
    assert 0.25 < sum(math.exp(-structure_nats(language, program)) for program in found) <= 1


@pytest.mark.parametrize(
    "formula",
    [
        ("sin", "scale", "pow", "v0", "i2"),
        ("mul", "c-2.5e-03", "t"),
        ("add", "n0.125", "c1.0e+00:k"),
    ],
)
def test_a_formula_survives_the_code(formula):
    program = Program((Slot(Role.LEVEL),), (Term("formula", (0,), formula=formula),))
    assert decode(Language(1, 0), iter(encode(Language(1, 0), program))) == program


def test_the_users_own_terms_cost_a_bit_whether_kept_or_dropped():
    own = Program((Slot(Role.POSITION),), (Term("quintic_spring", (0,)), Term("drag", (0,))))
    plain, told = Language(1, 0), Language(1, 0, knowledge=Knowledge(start=own))
    empty = Program(own.slots, ())
    # A spring has a rest position, and one more bit says whether that is fitted.
    assert len(encode(told, own)) - 1 == len(encode(told, empty)) == len(encode(plain, empty)) + 2
    assert decode(told, iter(encode(told, own))) == own


WIDE = Language(12, 1)


def _network(edges):
    sines = (rates.sin_difference.at(*sorted((2 * i, 2 * j))) for i, j in edges)
    terms = [rates.rate.at(i, factors=[sine]) for (i, _), sine in zip(edges, sines, strict=True)]
    return edits.bare(WIDE, Role.LEVEL).edited(add=terms)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(programs(Language(5, 1)), st.lists(st.permutations(range(12)), max_size=6))
def test_repeated_terms_survive_the_code(small, orders):
    for language, program in ((Language(5, 1), small), (WIDE, _network([o[:2] for o in orders]))):
        bits = iter(encode(language, program) + "1")
        assert (decode(language, bits), list(bits)) == (program, ["1"])


def test_a_chain_states_its_link_once_and_a_network_only_adds_the_places():
    def bits(edges):
        return len(encode(WIDE, _network(edges)))

    chain, link = [(i, i + 1) for i in range(11)], bits([(0, 1)]) - bits([])
    assert bits(chain) - bits(chain[:1]) == 2 * 10
    assert 2 < bits([(0, 1), (3, 9)]) - bits([(0, 1)]) < link / 2
