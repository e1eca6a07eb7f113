"""A term apart from the slots that it joins, so that a chain or a network states it only once."""

from collections.abc import Callable, Sequence

from discover.grammar.language import Language, remembered
from discover.grammar.module import Socket
from discover.grammar.program import Term
from discover.grammar.variables import Variable

_FEW_CHANNELS = 4
"""With no more, a term's slots are a small part of its code, and repeats are not worth a bit."""
_NO_SLOT = (Socket.VARIABLE, Socket.INPUT, Socket.CONTEXT)


def _moved(language: Language, term: Term, to: Callable[[int], int]) -> Term:
    def index(socket: object, old: int) -> int:
        if socket is Socket.VARIABLE and not (x := Variable(old)).is_input:
            return 2 * to(x.slot) + x.is_velocity
        return old if isinstance(socket, tuple) or socket in _NO_SLOT else to(old)

    site = tuple(map(index, language[term].sockets, term.site))
    return Term(term.module, site, tuple(_moved(language, f, to) for f in term.factors))


@remembered
def pattern(language: Language, term: Term) -> tuple[Term, tuple[int, ...]] | None:
    """The term on the slots 0, 1, …, and those that it has. None if it may not be repeated."""
    module, slots = language[term], dict[int, int]()
    if language.channels <= _FEW_CHANNELS or module.free_form or module.targeted or module.listed:
        return None
    form = _moved(language, term, lambda slot: slots.setdefault(slot, len(slots)))
    return (form, tuple(slots)) if slots else None


def placed(language: Language, form: Term, slots: Sequence[int]) -> Term:
    return _moved(language, form, slots.__getitem__)
