"""A fitted program, with what users do to it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from discover.evaluators.direct import GIVEN_ROWS
from discover.present.fitted import FittedLaw

if TYPE_CHECKING:
    import pandas as pd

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
    ) -> "pd.DataFrame":
        """A free run, with the user's column names. Raises `Diverged` on a blow-up.

        Args:
            like: Data that supply the times, inputs and context. By default, the study's own.
            given: How many of the first rows of `like` give the starting state.
            initial: The starting values of states, by name.
            until: The last time.
            set: New values of constants, inputs or contexts, by name.
        """
        from discover.forecast import forecast

        return forecast(self, like, given, initial or {}, until, set or {})

    def export(self, to: str) -> str:
        """The law as source text that works without this package.

        Args:
            to: "python", "torch", "sympy" or "latex".
        """
        from discover.present.export import export

        return export(self, to)
