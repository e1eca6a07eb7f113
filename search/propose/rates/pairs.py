"""Which products of two variables may drive a rate, where there are too many to try them all."""

import numpy as np

from discover.evaluators.dataset import Floats

_PASSES, _EACH = 4, 10


class PairScreen:
    """Matching pursuit on differences. One product of matrices weighs every pair at once."""

    def __init__(self, times: Floats, values: Floats) -> None:
        """`values` is (variable, point)."""
        steps = np.diff(times)
        near = (steps > 0) & (steps < 2 * np.median(steps))
        self._rates = np.nan_to_num(np.diff(values)[:, near] / steps[near])
        z = np.nan_to_num(values[:, 1:] + values[:, :-1])[:, near]
        z -= z.mean(axis=1, keepdims=True)
        self._z = z = z / z.std(axis=1, keepdims=True).clip(1e-300)
        self._sizes = np.sqrt(z**2 @ (z**2).T).clip(1e-300)
        linear = z if len(z) < len(z.T) / 4 else z[:0]
        self._basis = np.linalg.qr(np.vstack([np.ones(len(z.T)), linear]).T)[0]

    def _apart(self, rows: Floats) -> Floats:
        return np.asarray(rows - rows @ self._basis @ self._basis.T)

    def pairs(self, place: int) -> list[tuple[int, int]]:
        """For the rate of this variable. A square is a pair too."""
        z, found = self._z, list[tuple[int, int]]()
        left = rate = self._apart(self._rates[place])
        for _ in range(_PASSES):
            scores = np.triu(np.abs((z * left) @ z.T) / self._sizes)
            best = np.argsort(-scores, axis=None, kind="stable")[:_EACH]
            found += [divmod(cell, len(z)) for cell in best.tolist()]
            products = self._apart(np.array([z[i] * z[j] for i, j in found]))
            left = rate - np.linalg.lstsq(products @ products.T, products @ rate)[0] @ products
        return sorted({*found})
