"""A batch takes the options of a run, which are written once."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def with_options_of(donor: Callable[..., Any], *without: str) -> Callable[[F], F]:
    """Shows the donor's parameters in place of a function's `**options`, to typer and to MCP."""

    def extended(function: F) -> F:
        signature, borrowed = inspect.signature(function), inspect.signature(donor).parameters
        own = {n: p for n, p in signature.parameters.items() if p.kind is not p.VAR_KEYWORD}
        own |= {n: p for n, p in borrowed.items() if n not in (*own, *without)}
        vars(function)["__signature__"] = signature.replace(parameters=list(own.values()))
        hints = {name: parameter.annotation for name, parameter in own.items()}
        function.__annotations__ = hints | {"return": signature.return_annotation}
        return function

    return extended
