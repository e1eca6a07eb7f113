"""The familiar names of context effects, read off fitted operators afterwards. They may overlap."""

from collections.abc import Mapping

import numpy as np

from discover.evaluators.dataset import Floats

_ALIKE = 0.03


def signatures(operators: Mapping[int, Floats], spreads: Floats) -> dict[int, list[str]]:
    """`operators` are affine, and exactly the identity in each entry that the data cannot fault.

    Coordinates that some operator mixes make up the view. The others are readouts.
    """
    size, found = len(spreads) - 1, {}
    mixed = sum((np.abs(m[:size, :size]) for m in operators.values()), np.zeros((size, size)))
    np.fill_diagonal(mixed, 0)
    view = (mixed + mixed.T).any(axis=1)
    view = view if view.any() else ~view
    for operator, matrix in operators.items():
        scaled = matrix * spreads / spreads[:, None]
        changed = (matrix != np.eye(size + 1))[:size].any(axis=1)
        gains = np.abs(np.linalg.eigvals(scaled[:size, :size][view][:, view]))
        erases = bool(np.linalg.svd(scaled[:size, :size], compute_uv=False).min() < _ALIKE)
        moves, even = changed[view].any() and not erases, np.ptp(gains) < _ALIKE * gains.max()
        roles = {
            "nuisance": moves and np.abs(gains - 1).max() < _ALIKE,  # a reversible change of view
            "scale": moves and even and abs(gains[0] - 1) >= _ALIKE,
            "measurement": changed[~view].any() or (moves and not even and not mixed.any()),
            "anchor": erases,
        }
        found[operator] = [role for role, shown in roles.items() if shown]
    return found
