"""An expression of fields or objects as a line of a statement, with its constants marked."""

from collections.abc import Iterator

from discover.grammar.expr import ONE, Expr
from discover.grammar.fields.calculus import ON_SITES, factors
from discover.grammar.model import marked
from discover.grammar.operators import OPERATORS


def summands(e: Expr) -> Iterator[Expr]:
    if e.op in ("add", "sub"):
        yield from summands(e.args[0])
        yield from summands(e.args[1] if e.op == "add" else -e.args[1])
    else:
        yield e


def written(e: Expr) -> str:
    return " + ".join(map(_product, summands(e))).replace("+ -", "- ")


def _product(e: Expr) -> str:
    number, above, below = 1.0, [], []
    shown = (part.label[1] if part.op == "alias" else part for part in factors(e))
    for part in (each for whole in shown for each in factors(whole)):
        if part.op == "number":
            number *= part.label
        elif part.op == "div":
            below.append(_factor(part.args[1]))
        else:
            above.append(_factor(part))
    size = abs(number)
    if 0 < size < 1 and abs(1 / size - round(1 / size)) < 1e-9:
        size, below = 1, [*below, f"{1 / size:.0f}"]
    top = "*".join([f"{size:.6g}"] * (size != 1) + [each for each in above if each != "1"])
    return "-" * (number < 0) + "/".join([top or "1", *(each for each in below if each != "1")])


def _factor(e: Expr) -> str:
    match e.op:
        case "add" | "sub" | "mul" | "div":
            return f"({written(e)})"
        case "number":
            return f"{e.label:.6g}"
        case "constant":
            return marked(e.label)
        case "time":
            return "t"
        case "ipow" | "pow":
            return f"{_factor(e.args[0])}**{_factor(e.args[1]) if e.args[1:] else e.label}"
        case "alias":
            return _factor(e.label[1])
        case "nabla":
            return "∇²" * int(e.label) + _factor(e.args[0])
        case "slope" if e.label[0].op in ON_SITES:
            return f"{e.label[0].label}_{e.label[1]}"
        case "slope":
            return f"∂{e.label[1]}({written(e.label[0])})"
        case "potential":
            return f"∇⁻²({written(e.label[0])})"
        case "gather":
            return f"S({f'∂{e.label[2]} ' * bool(e.label[2])}{written(e.label[0])})"
        case "deposit":
            amount = _product(e.label[0])
            return "(Σ S)" if amount == written(ONE) else f"(Σ {amount}*S)"
        case "own" | "other":
            shown = _factor(e.label[0])
            return shown if shown == written(ONE) else shown + ("_i" if e.op == "own" else "_j")
        case "pairs":
            return f"(Σ_{'neighbours' if e.label[1] else 'others'} {written(e.label[0])})"
    if e.args:
        return f"{OPERATORS[e.op].sympy or e.op}({', '.join(map(written, e.args))})"
    return str(e.label)
