"""A fitted program, with what users do to it."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from discover.auditing import as_list
from discover.dispatch import read_more
from discover.evaluators.dataset import Dataset
from discover.evaluators.direct import GIVEN_ROWS
from discover.grammar.errors import DiscoverError, Diverged
from discover.present.derived import Derived, derived
from discover.present.fitted import FittedLaw

if TYPE_CHECKING:
    import pandas as pd

    from discover.extend.extensions import Spec
    from discover.reading import Source
    from discover.validation.scores import Validation


class Law(FittedLaw):
    """A fitted program in your names and units. `Study.selected` is one."""

    # The operations import the compiled filter, which printing a law must not wait for.

    @property
    def derived(self) -> Derived:
        """Periods, time constants, gains and fixed points, with their errors."""
        return derived(self)

    def simulate(
        self,
        like: "Source | None" = None,
        *,
        given: int = GIVEN_ROWS,
        initial: Mapping[str, float] | None = None,
        until: float | None = None,
        set: Mapping[str, float] | None = None,
        bands: bool = False,
        time_format: str | None = None,
        plugins: "Sequence[Spec]" = (),
    ) -> "pd.DataFrame":
        """A free run, with the user's column names. Raises `Diverged` on a blow-up.

        Args:
            like: Data that supply the times, inputs and context. By default, the study's own.
            given: How many of the first rows of `like` give the starting state.
            initial: The starting values of states, by name.
            until: The last time.
            set: New values of constants, inputs or contexts, by name.
            bands: Add NAME_low and NAME_high, the 95% band of a new measurement.
            time_format: How the times of `like` are written, if not as in the study's data.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        from discover.simulation.predicting import Scenario
        from discover.validation.tracks import forecaster

        initial, changes = initial or {}, set or {}
        self._check("simulate", given)
        if not all(map(math.isfinite, [*initial.values(), *changes.values(), until or 0])):
            raise DiscoverError("--initial, --set and --until take finite numbers")
        data = None if like is None else read_more(self.result, like, plugins, time_format)
        asked = Scenario(data, given, initial, until, changes)
        forecast = forecaster(self.result, plugins)
        found = forecast(self, asked)
        table = found.table
        if bands:
            from discover.validation.bands import with_bands

            table = with_bands(self, asked, table, forecast)
        if found.diverged_at is not None:
            raise Diverged(found.diverged_at, table)
        return table

    def validate(
        self, data: "Source | Dataset | Sequence[Source | Dataset]", *, given: int | None = None,
        time_format: str | None = None, plugins: "Sequence[Spec]" = (),
    ) -> "Validation":  # fmt: skip
        """How well free runs predict other measurements. Nothing is fitted or stored.

        Args:
            data: Measurements with the study's columns, in any form that `run` takes.
            given: How many of each run's first rows give its start. They are not counted. By
                default 50, or half of a shorter run.
            time_format: How their times are written, if not as in the study's data.
            plugins: The plug-in of the study's layout, if that is not built in.
        """
        from discover.validation.scores import validate

        self._check("validate", given)
        return validate(self, as_list(data), given, plugins, time_format)

    def _check(self, operation: str, given: int | None = None) -> None:
        if self.family == "none":
            raise DiscoverError(f"no law was found, so there is nothing to {operation}")
        if given is not None and given < 1:
            raise DiscoverError(f"--given takes a number of rows from 1 up, not {given}")

    def export(self, to: str) -> str:
        """The law as source text that works without this package.

        Args:
            to: "python", "torch", "sympy", "latex", "control" for python-control, or "sbml".
        """
        from discover.exchange.targets import export

        return export(self, to)
