"""`measurable`: what a restricted set-up can still measure, by its Fisher information."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from discover.audit.registration import Printable
from discover.dispatch import scorer_of
from discover.evaluators.fit import square_root
from discover.experiments.planning import Ranges, bench_of, ranges
from discover.extend.extensions import Spec
from discover.grammar.errors import DiscoverError
from discover.present.fitted import ranked
from discover.present.printing import columns
from discover.result import Result
from discover.search.design.benches import Context
from discover.search.design.choice import at, dense, first_look

_LOOKS = 24
_FLAT = 1e-12


@dataclass(frozen=True)
class Attribute:
    name: str
    meaning: str
    value: float
    information: float
    """The most Fisher information that one allowed experiment has, per squared unit."""
    context: Context
    """That experiment."""
    stderr: float | None
    """From the best experiment for each constant, all constants being unknown. None if infinite."""
    dead: bool
    """Whether that error exceeds the value, and is also ten times what the study's data gave."""


@dataclass(frozen=True, repr=False)
class Access(Printable):
    attributes: tuple[Attribute, ...]

    @property
    def dead(self) -> list[str]:
        return [attribute.name for attribute in self.attributes if attribute.dead]

    @property
    def text(self) -> str:
        rows = [
            (a.name, f"{a.value:.5g}", "∞" if a.stderr is None else f"{a.stderr:.2g}",
             f"{a.information:.2g}", "dead" if a.dead else "", a.meaning)
            for a in self.attributes
        ]  # fmt: skip
        dead = ", ".join(self.dead)
        head = f"No longer measurable: {dead}" if dead else "Every constant can still be measured"
        header = ("", "value", "error", "information", "", "")
        return "\n".join([head, *columns([header, *rows], (1, 2, 3))])

    def to_json(self) -> dict[str, Any]:
        return {"dead": self.dead, "attributes": [asdict(each) for each in self.attributes]}


def measurable(result: Result, vary: Ranges, plugins: Sequence[Spec]) -> Access:
    bench, law = bench_of(result, scorer_of(result, plugins), plugins), ranked(result)
    varied = ranges(vary, bench, [n for c in result.dataset.observed for n in (c.name, c.symbol)])
    contexts, fishers, last = list[Context](), [], None
    with np.errstate(all="ignore"):
        for context in (at(varied, shares.tolist()) for shares in first_look(len(varied), _LOOKS)):
            run = None if context in contexts else bench.plan(context)
            if run is not None and (seen := bench.seen(law.scored, run)):
                last = seen
                contexts.append(context)
                fishers.append(dense(seen.slopes.T @ seen.slopes))
    if last is None:
        raise DiscoverError("the law runs away in every allowed context; narrow --vary")
    table, free = np.array(fishers), np.flatnonzero(~last.prior.noise)
    best = table.diagonal(axis1=1, axis2=2).argmax(axis=0)
    units = abs(last.prior.slopes(last.theta))
    joint = table[np.unique(best[free])].sum(axis=0) + _FLAT * np.eye(len(units))
    errors = np.linalg.norm(square_root(joint), axis=1)
    known = dict(zip((c.key for c in law.scored.equations.constants), law.parameters, strict=True))
    found = []
    for i in free:
        p, error = known[last.prior.keys[i]], float(errors[i] * units[i])
        information = float(table[best[i], i, i] / units[i] ** 2)
        dead = error > max(abs(p.value), 10 * p.stderr)
        stderr, context = error if errors[i] < 0.1 / _FLAT**0.5 else None, contexts[best[i]]
        found.append(Attribute(p.name, p.meaning, p.value, information, context, stderr, dead))
    return Access(tuple(found))
