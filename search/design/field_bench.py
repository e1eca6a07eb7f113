"""Planned runs of fields and objects."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from discover.evaluators.dataset import Run
from discover.grammar.knowledge import Scope
from discover.grammar.program import Term
from discover.search.design.benches import (
    Context,
    ShapedBench,
    common_names,
    planned_inputs,
    planned_settings,
    planned_times,
)
from discover.search.records import Proposal


class FieldBench(ShapedBench):
    """A field's name stands for the size of its first departure from the mean, to which all fields
    are scaled alike."""

    looks: ClassVar[int] = 12

    @property
    def names(self) -> list[str]:
        dataset = self.scorer.dataset
        return [*(n for c in dataset.observed for n in (c.symbol, c.name)), *common_names(dataset)]

    def blank(self, old: Run, context: Context) -> Run:
        dataset, times = self.scorer.dataset, planned_times(old.times, context)
        ring = {axis.name for axis in dataset.axes if axis.kind != "objects"}
        start = {name: values[0].copy() for name, values in old.observed.items()}
        fields = [channel.name for channel in dataset.observed if ring & set(channel.axes)]
        for channel in dataset.observed:
            for name in {channel.name, channel.symbol} & context.keys():
                own, size = start[channel.name], float(context[name])
                gain = size / (np.abs(own - own.mean()).max() or 1.0)
                start |= {
                    f: start[f].mean() + gain * (start[f] - start[f].mean())
                    for f in fields
                    if channel.name in fields
                }
                if channel.name not in fields:
                    own[0] = size
        observed = {
            name: np.repeat(first[None], len(times), axis=0) for name, first in start.items()
        }
        return Run(
            times,
            observed,
            planned_inputs(dataset, old, times, context),
            {},
            planned_settings(dataset, old, context),
        )

    def unexercised(self, context: int) -> Iterator[Proposal]:
        dataset, selected = self.scorer.dataset, self.selected
        model = self.scorer.model(selected.program)
        channel = dataset.context[context]
        value, each = float(dataset.settings(channel.name)[0]), channel.shape
        targets = model.scope(Scope.COUPLING, context)
        for way, power in ((0, 1), (2, 2)) if value else ():
            hint = {
                key: selected.fit.values[key]
                / value ** (power * (1 + bool(each and t.module.startswith(("pair", "poisson")))))
                for t in targets
                for key in model.linear(t)
            }
            terms = [Term("times", (context, way), (target,)) for target in targets]
            yield Proposal(selected.program.edited(add=terms), selected, (hint,))
