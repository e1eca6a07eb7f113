"""A law as an SBML model: a species with a rate rule for each state."""

import re
from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from discover.exchange.origin import InitialValueProblem
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import TIME, Expr, lift, substitute
from discover.grammar.variables import input_of
from discover.present.fitted import FittedLaw
from discover.present.printing import one_line

_CORE = "http://www.sbml.org/sbml/level3/version2/core"
_MATHML = "http://www.w3.org/1998/Math/MathML"
_SYMBOLS = "http://www.sbml.org/sbml/symbols/"
_ELEMENTS = {
    "add": "plus", "sub": "minus", "mul": "times", "div": "divide", "pow": "power", "log": "ln",
    "sqrt": "root", "atan": "arctan",
    **{op: op for op in ("exp", "sin", "cos", "tanh", "abs", "max", "min")},
}  # fmt: skip
"""Any other operator is written as its expansion."""
_RESERVED = ("law", "space", "time")


def _element(tag: str, *children: Element, text: str | None = None, **attributes: str) -> Element:
    element = Element(tag, attributes)
    element.text = text
    element.extend(children)
    return element


def _identifiers(names: Iterable[str]) -> list[str]:
    """SBML allows only ASCII letters, digits and the underscore."""
    found = list(_RESERVED)
    for name in names:
        word = re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII)
        while word in found:
            word += "_"
        found.append(word)
    return found[len(_RESERVED) :]


def _math(e: Expr, names: Mapping[Expr, str]) -> Element:
    if e.op == "number":
        digits, _, power = repr(float(e.label)).partition("e")
        if not power:
            return _element("cn", text=digits)
        number = _element("cn", separator := Element("sep"), text=digits, type="e-notation")
        separator.tail = str(int(power))
        return number
    if e == TIME:
        return _element("csymbol", text="time", encoding="text", definitionURL=f"{_SYMBOLS}time")
    if e.op == "delay":
        url = f"{_SYMBOLS}delay"
        delay = _element("csymbol", text="delay", encoding="text", definitionURL=url)
        return _element("apply", delay, *(_math(arg, names) for arg in e.args))
    if not e.args:
        return _element("ci", text=names[e])
    if e.op == "sign":
        sides = [
            _element("piece", _math(lift(side), names), _applied(test, [*e.args, lift(0)], names))
            for side, test in ((1, "gt"), (-1, "lt"))
        ]
        return _element("piecewise", *sides, _element("otherwise", _math(lift(0), names)))
    if e.op == "ipow":
        return _applied("power", [*e.args, lift(e.label)], names)
    return (
        _applied(_ELEMENTS[e.op], e.args, names)
        if e.op in _ELEMENTS
        else _math(e.expanded(), names)
    )


def _applied(function: str, args: Iterable[Expr], names: Mapping[Expr, str]) -> Element:
    return _element("apply", Element(function), *(_math(arg, names) for arg in args))


def sbml(law: FittedLaw) -> str:
    """Its time counts from the start of the first run. Each input is held at its value there."""
    equations, notation, origin = law.scored.equations, law.notation, InitialValueProblem.of(law)
    if equations.dynamics.step or "impulse" in equations.dynamics.between:
        raise DiscoverError("SBML is written for no map and no doses at rows; use --to control")
    observed, lags = law.result.dataset.observed, equations.dynamics.lags
    delays = {lag.state.leaf: lag.signal.leaf.apply("delay", lag.time) for lag in lags}
    used = {x for e in (*origin.rates, *origin.means, *delays.values()) for x in e.leaves()}
    fixed = [
        (c.leaf, p.name, p.value) for c, p in zip(equations.constants, law.parameters, strict=True)
    ]
    fixed += [(input_of(j).leaf, c.symbol, origin.inputs[j]) for j, c in enumerate(notation.inputs)]
    fixed = [entry for entry in fixed if entry[0] in used]
    states = {
        state.leaf: name for state, name in notation.states.items() if state.leaf not in delays
    }
    read = [
        (c, mean)
        for c, mean in zip(observed, origin.means, strict=True)
        if states.get(mean) != c.symbol
    ]
    titles = states | {leaf: name for leaf, name, _ in fixed}
    words = _identifiers([*titles.values(), *(channel.symbol for channel, _ in read)])
    names = dict(zip(titles, words, strict=False))

    root = Element("sbml", xmlns=_CORE, level="3", version="2")
    model = SubElement(root, "model", id="law", name=one_line("; ".join(law.text.splitlines())))
    space = _element("compartment", id="space", size="1", spatialDimensions="3", constant="true")
    parts = (f"listOf{kind}" for kind in ("Compartments", "Species", "Parameters", "Rules"))
    compartments, species, parameters, rules = (SubElement(model, part) for part in parts)
    compartments.append(space)

    def rule(kind: str, variable: str, e: Expr) -> None:
        formula = _math(substitute(e, delays | {TIME: TIME + origin.time}), names)
        rules.append(_element(kind, _element("math", formula, xmlns=_MATHML), variable=variable))

    for leaf, start, rate in zip(states, origin.state, origin.rates, strict=False):
        SubElement(
            species, "species", id=names[leaf], name=states[leaf], compartment="space",
            initialConcentration=repr(float(start)), hasOnlySubstanceUnits="false",
            boundaryCondition="false", constant="false",
        )  # fmt: skip
        rule("rateRule", names[leaf], rate)
    for leaf, name, value in fixed:
        number = repr(float(value))
        SubElement(
            parameters, "parameter", id=names[leaf], name=name, value=number, constant="true"
        )
    for (channel, mean), word in zip(read, words[len(titles) :], strict=True):
        SubElement(parameters, "parameter", id=word, name=one_line(channel.name), constant="false")
        rule("assignmentRule", word, mean)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'
