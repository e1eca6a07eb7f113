"""The factors of plug-ins, as functions of a table's columns."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from discover.evaluators.prior import Prior
from discover.evaluators.tables.curve import Sample
from discover.grammar.constants import Constant
from discover.grammar.expr import Expr
from discover.grammar.module import Module, Socket
from discover.grammar.program import Program
from discover.grammar.scales import Scales
from discover.grammar.system import Constants, System
from discover.grammar.variables import input_of

_TYPICAL_ROWS, _MOST_STARTS = 64, 12


@dataclass(frozen=True)
class Function:
    """One use of a factor."""

    module: str
    columns: tuple[int, ...]
    e: Expr
    constants: tuple[Constant, ...]

    @property
    def starts(self) -> Iterator[Mapping[Expr, float]]:
        prior, leaves = Prior(self.constants), [c.leaf for c in self.constants]
        points = itertools.product(*(c.starts for c in self.constants))
        for theta in itertools.islice(points, _MOST_STARTS):
            yield dict(zip(leaves, prior.values(np.array(theta, float)).tolist(), strict=True))


def functions(modules: Sequence[Module], sample: Sample) -> dict[str, Function]:
    """Each factor on each choice of columns, by its name in a formula, such as bump__0."""
    every, found = len(sample) // _TYPICAL_ROWS + 1, dict[str, Function]()
    rows = np.vstack([np.zeros(len(sample)), sample.target, sample.columns]).T[::every]
    spread = (float(sample.target.std()),)
    scales = Scales(1.0, 0.0, (0.0,), spread, spread, tuple(map(tuple, rows.tolist())))
    for module in modules:
        choices = [range(len(own)) for own in module.sockets if not isinstance(own, Socket)]
        usable = [j for j, x in enumerate(sample.columns) if not module.positive or x.min() > 0]
        pick = itertools.permutations if module.ordered else itertools.combinations
        sites: Iterable[tuple[int, ...]] = pick(usable, len(module.sockets) - len(choices))
        for columns, choice in itertools.product(sites, itertools.product(*choices)):
            name = f"{module.name}__{'_'.join(map(str, (*columns, *choice)))}"
            system = System(Program((), ()), scales)
            maker = Constants(system, name, 0, module.meaning)
            e = module.build(system, maker, *map(input_of, columns), *choice)
            assert e
            found[name] = Function(module.name, columns, e, tuple(system.constants.values()))
    return found
