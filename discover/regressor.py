"""The search for a table's formula, as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from discover.api import run
from discover.evaluators.dataset import Channel, Dataset, Floats, Run
from discover.evaluators.tables.formula import leaves_of
from discover.grammar.errors import DiscoverError
from discover.grammar.expr import evaluate
from discover.reading.names import split_unit, symbols

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise DiscoverError(
        "Regressor needs scikit-learn; pip install 'mdl-discover[sklearn]'"
    ) from error


class Regressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Finds the shortest formula for y. A DataFrame's headers give the names and the units.

    Args:
        budget: The longest time to search: seconds, or text such as "90s" or "5m".
        rounds: Stop after this many rounds, each a second or two.
        require: A term that the formula must have, as in "y = a*exp(-b*x0)".
        forbid: Functions or kinds of noise that it may not have.
        workers: Fits to run at once.

    Attributes:
        formula_: The formula in sympy, at full precision. A number if no law was found.
        text_: The same with short numbers.
        parameters_: Its constants, with their errors.
        study_: The whole `Study`. A pickled copy does not keep it.
    """

    def __init__(
        self, budget: float | str = "60s", rounds: int | None = None, require: str | None = None,
        forbid: str | None = None, workers: int = 1,
    ) -> None:  # fmt: skip
        self.budget, self.rounds, self.workers = budget, rounds, workers
        self.require, self.forbid = require, forbid

    def fit(self, X: ArrayLike, y: ArrayLike, errors: ArrayLike | None = None) -> Self:
        """Search. Nothing is sealed, since scikit-learn has its own ways to hold rows out.

        Args:
            X: (row, input).
            y: The target.
            errors: The standard deviation of each y.
        """
        header = getattr(y, "name", None)
        table, target = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        names = list(getattr(self, "feature_names_in_", [f"x{j}" for j in range(table.shape[1])]))
        name = header if isinstance(header, str) else "y"
        while name in names:
            name += "_"
        symbol = symbols([name, *names], clocked=False)
        own, *inputs = (Channel(n, symbol[n], split_unit(n)[1]) for n in (name, *names))
        bars = {} if errors is None else {name: np.broadcast_to(errors, len(target)).astype(float)}
        columns = dict(zip(names, table.T.copy(), strict=True))
        rows = Run(np.arange(float(len(target))), {name: target.astype(float)}, columns, bars)
        dataset = Dataset((rows,), None, (own,), tuple(inputs), layout="table")
        self.study_ = run(
            dataset, budget=self.budget, rounds=self.rounds, require=self.require or (),
            forbid=self.forbid or (), workers=self.workers, holdout=0, alarms=False,
        )  # fmt: skip
        law = self.study_.selected
        equations, values = law.scored.equations, law.scored.fit.values
        self._mean, self._leaves = equations.fixing(values).observe[0].mean, leaves_of(dataset)
        self.formula_ = law.notation.formula(self._mean)
        self.text_, self.parameters_ = law.text, law.parameters
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The formula at each row. NaN where it has no value.

        Args:
            X: (row, input), as in `fit`.
        """
        check_is_fitted(self)
        table = validate_data(self, X, dtype=float, reset=False)
        with np.errstate(all="ignore"):
            found = evaluate(self._mean, dict(zip(self._leaves, table.T, strict=True)))
        return np.full(len(table), found, dtype=float)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "study_"}
