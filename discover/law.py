"""A fitted program, with what users do to it."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from discover.dispatch import domain_of, read_more, scorer_of
from discover.evaluators.direct import GIVEN_ROWS
from discover.grammar.errors import DiscoverError
from discover.present.fitted import FittedLaw

if TYPE_CHECKING:
    import pandas as pd

    from discover.extend.extensions import Spec
    from discover.reading import Source


class Law(FittedLaw):
    """Both operations load the compiled filter, which printing a law must not wait for."""

    def simulate(
        self,
        like: "Source | None" = None,
        *,
        given: int = GIVEN_ROWS,
        initial: Mapping[str, float] | None = None,
        until: float | None = None,
        set: Mapping[str, float] | None = None,
        plugins: "Sequence[Spec]" = (),
    ) -> "pd.DataFrame":
        """A free run, with the user's column names. Raises `Diverged` on a blow-up.

        Args:
            like: Data that supply the times, inputs and context. By default, the study's own.
            given: How many of the first rows of `like` give the starting state.
            initial: The starting values of states, by name.
            until: The last time.
            set: New values of constants, inputs or contexts, by name.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        from discover.predicting import Scenario

        initial, changes = initial or {}, set or {}
        if self.family == "none":
            raise DiscoverError("no law was found, so there is nothing to simulate")
        if given < 1:
            raise DiscoverError(f"--given takes a number of rows from 1 up, not {given}")
        if not all(map(math.isfinite, [*initial.values(), *changes.values(), until or 0])):
            raise DiscoverError("--initial, --set and --until take finite numbers")
        data = None if like is None else read_more(self.result, like, plugins)
        asked = Scenario(data, given, initial, until, changes)
        domain = domain_of(self.result.dataset.layout, plugins)
        return domain.forecast(self, asked, partial(scorer_of, self.result, plugins))

    def export(self, to: str) -> str:
        """The law as source text that works without this package.

        Args:
            to: "python", "torch", "sympy" or "latex".
        """
        from discover.report.export import export

        return export(self, to)
