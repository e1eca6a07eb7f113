"""What a law can be exported to."""

from discover.exchange.code import module
from discover.exchange.latex import latex
from discover.grammar.errors import DiscoverError
from discover.present.fitted import FittedLaw

_TARGETS = ("python", "sympy", "latex", "torch", "control", "sbml")


def export(law: FittedLaw, to: str) -> str:
    if to not in _TARGETS:
        raise DiscoverError(f"--to takes one of {', '.join(_TARGETS)}, not {to!r}")
    if law.family == "none":
        raise DiscoverError("no law was found, so there is nothing to export")
    if to not in ("control", "sbml"):
        return latex(law) if to == "latex" else module(law, to)
    if not law.dynamic:
        raise DiscoverError(f"--to {to} is for the law of a time series; use --to latex")
    from discover.exchange.control import control  # these two load the compiled filter
    from discover.exchange.sbml import sbml

    return control(law) if to == "control" else sbml(law)
