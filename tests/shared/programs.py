"""Random programs, reached by the grammar's own edits."""

from collections import defaultdict

from hypothesis import settings
from hypothesis import strategies as st

from discover.grammar import edits
from discover.grammar.language import BUILT_IN, Language
from discover.grammar.module import Kind
from discover.grammar.program import Role, Term
from discover.plugin import port

quick = settings(max_examples=40, derandomize=True, deadline=None)
ANY_VALUES = defaultdict(lambda: 1.0)


@port()
def cubic_loss(constants, x):
    """a plug-in's loss"""
    return x.v**3


LANGUAGE = Language(2, 1, (*BUILT_IN, cubic_loss))


@st.composite
def programs(draw, language=LANGUAGE):
    program = edits.bare(language, draw(st.sampled_from([Role.POSITION, Role.LEVEL])))
    factors = [t for m in language.of_kind(Kind.FACTOR) for t in language.terms(program.slots, m)]
    for _ in range(draw(st.integers(0, 2))):
        product = tuple(draw(st.lists(st.sampled_from(factors), max_size=3)))
        grown = program.edited(add=[Term("rate", (draw(st.integers(0, 1)),), product)])
        program = grown if language.admits(grown) else program
    for _ in range(draw(st.integers(0, 3))):
        program = draw(st.sampled_from(edits.neighbours(language, program, ANY_VALUES)))
    return program
