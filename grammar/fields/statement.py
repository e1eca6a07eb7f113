"""A field program in words and formulas, with its constants."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from discover.grammar.constants import Constant
from discover.grammar.expr import ONE, ZERO, Expr, substitute
from discover.grammar.fields.calculus import WIDTH, contents_of, factors, flows, in_symbols, slope
from discover.grammar.fields.frames import ENDS, FORGETTING
from discover.grammar.fields.system import FieldModel
from discover.grammar.fields.writing import written
from discover.grammar.model import MARK, Model
from discover.grammar.module import Kind
from discover.grammar.modules.couplings import MAPS
from discover.grammar.program import Term
from discover.grammar.variables import named


def label(model: FieldModel, term: Term) -> str:
    """A sign-free term as its formula, and any other by its meaning."""
    contents, module = model.contents, model.setting.module(term)
    if module.targeted:
        context = contents.contexts[term.site[0]]
        how = f"for each {context.label}"
        if term.site[1:]:
            how = written(named("·") * MAPS[term.site[1]](context))[1:]
        return f"{label(model, term.factors[0])} {how}"
    if module.kind is Kind.RATE:
        state, rate = next(iter(model.pushes[term].items()))
        own = model.owned[term].values()
        plain = {c.leaf: ONE if c.linear else named(c.name) for c in own}
        shape = written(substitute(rate, plain))
        for c in own:
            shape = shape.replace(f"{MARK}{c.key}{MARK}", c.name)
        both = " and its partner" * (len(model.pushes[term]) > 1)
        return f"{'a constant' if shape == '1' else shape} in {state.label}'{both}"
    if module.closes or any(term.module == end.name for end in ENDS):
        f, axis, side = (module.closes or term.site)[:3]
        kind = "your" if module.closes else f"the {term.module}"
        return f"{kind} end {_conditions(model, contents.fields[f], contents.axes[axis], side)[0]}"
    names = {
        f"{letter}{place}": own[index].label
        for letter, own in (("f", contents.sources), ("v", contents.variables))
        for place, index in enumerate(term.site)
        if index < len(own)
    }
    words = module.meaning if module.given else module.meaning.format(**names)
    if term.module == "forgetting":
        return f"{words} of {FORGETTING[term.site[0]]:g} times the sensor's"
    return f"{words}: object {term.site[0]}" if module.is_object else words


def _described(model: FieldModel, labels: Mapping[str, str]) -> Iterator[Constant]:
    """A term's own constants say only what they are to the term."""
    for c in model.constants.values():
        words = labels.get(c.term, "") if c.linear or c.meaning.endswith(" ") else ""
        yield replace(c, meaning=words + c.meaning if c.linear else c.meaning + words)


def end_of(model: FieldModel, axis: str, side: int) -> float:
    """Where an axis ends. If its outermost sites are an input, it ends with them."""
    span = model.contents.spans[model.contents.axes.index(axis)]
    given = any(key[1:] == (axis, side) and end.value is None for key, end in model.ends.items())
    beyond = span.step * model.margins.get(axis, (0, 0))[side] * (not given)
    return model.stops.get((axis, side), span.last + beyond if side else span.first - beyond)


def _conditions(model: FieldModel, f: Expr, axis: str, side: int) -> list[str]:
    span = model.contents.spans[model.contents.axes.index(axis)]
    place = end_of(model, axis, side)
    place *= abs(place) > 1e-6 * span.step
    given = (written(slope(f, axis * order)) for order in model.ends[f, axis, side].given)
    return [f"{each}({axis}={place + 0:.6g})" for each in given]


def _boundaries(model: FieldModel, periodic: str) -> dict[str, Expr]:
    found = {axis: named("periodic") for axis in periodic}
    for (f, axis, side), end in sorted(model.ends.items(), key=lambda e: (e[0][0].label, e[0][1:])):
        given = named("measured") if end.value is None else end.gain * f + end.value
        if end.value and end.gain != ZERO and end.gain in factors(end.value):
            given = end.gain * (f + end.value / end.gain)
        found |= dict.fromkeys(_conditions(model, f, axis, side), given)
    return found


def _helpers(model: FieldModel) -> dict[Expr, str]:
    """Names for the fields that objects deposit, and for potentials."""
    found = {}
    for leaf in model.uses:
        if leaf.op in ("deposit", "potential"):
            parts = {x.label for x in contents_of(leaf) if x.op in ("object", "field")}
            found[leaf] = "_".join(["S" if leaf.op == "deposit" else "psi", *sorted(parts)])
    return found


def _energy(model: FieldModel) -> list[str]:
    parts = [f"∫ ({written(model.density)}) d{' d'.join(model.contents.axes)}"]
    parts *= model.density != ZERO
    if any(x.op == "object" for x in model.velocities):
        parts.append(f"Σ ({written(model.own_energy)})")
    return [f"H = {parts[0]}", *(f"    + {part}" for part in parts[1:])] if parts else []


def _rate(model: FieldModel, rate: Expr) -> str:
    """Where it follows from an energy of fields alone, also in their derivatives."""
    if model.variables or "δH" not in (text := written(rate)):
        return written(rate)
    parts = (flow.coefficient * slope(flow.local, flow.axes) for flow in flows(rate))
    return f"{text} = {written(sum(parts, ZERO))}"


def _family(model: FieldModel) -> str:
    kinds = {model.setting.module(term).kind for term in model.law}
    coasts = any(x.op == "object" for x in model.velocities)
    if Kind.RATE in kinds or not (Kind.ENERGY in kinds or coasts):
        return "rates" if kinds else "none"
    return "H" + "+port" * (Kind.PORT in kinds) + "+drive" * (Kind.DRIVE in kinds)


def stated(
    model: FieldModel, sizes: Mapping[str, float], noises: Sequence[Constant], periodic: str
) -> Model:
    """The program as a `Model`.

    Args:
        model: The lowered program.
        sizes: The sizes of the priors that only the data can give, by key.
        noises: The sensors' noises.
        periodic: The axes that close into rings.
    """
    family, rates = _family(model), model.rates
    labels = {str(term): label(model, term) for term in model.program.terms}
    own = [replace(c, size=sizes.get(c.key, c.size)) for c in _described(model, labels)]
    constants, names = [*sorted(own, key=lambda c: not c.linear), *noises], [x.label for x in rates]
    if family == "none":
        null = "a random walk" if model.forgetting else "a constant plus noise"
        line = f"no law found: nothing predicts the data better than {null}"
        return Model.stated(family, [line], constants, labels, names)
    lines = _energy(model) if family != "rates" or model.densities or model.potentials else []
    lines += [f"{state.label}' = {_rate(model, rate)}" for state, rate in rates.items()]
    boundaries, helpers = _boundaries(model, periodic), _helpers(model)
    if ends := [f"{k} = {written(e)}" for k, e in boundaries.items() if k not in periodic]:
        lines.append(", ".join(ends).replace("= measured", "as measured"))
    if WIDTH.label in model.constants:
        place = ", ".join(x.label for _, x in sorted(model.located.items()))
        lines.append(f"S is a Gaussian of width {written(WIDTH)} around each object's {place}")
    return replace(
        Model.stated(family, [*lines, *model.notes], constants, labels, names),
        field_rates={f.label: in_symbols(rates[f], helpers) for f in model.fields},
        boundaries={key: in_symbols(e, {}) for key, e in boundaries.items()},
    )
