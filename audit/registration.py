"""What is fixed before sealed data is opened, and the hashes that show it was not changed."""

import hashlib
import html
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from discover.audit.seal import BLOCK_VALUES, UNITS
from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError
from discover.serialise.trees import to_tree

ALPHA = 0.05
MARGIN_NATS = 0.01
RESOLUTION_NATS = 8.0
"""About what one more term costs. Sealed data that differ by less cannot tell two laws apart."""
_WIDEST_NATS = 0.1


def digest_of(tree: Any) -> str:
    """SHA-256 of a JSON document, whatever the order of its keys."""
    return hashlib.sha256(json.dumps(tree, sort_keys=True).encode()).hexdigest()


def fingerprint(dataset: Dataset) -> str:
    """SHA-256 of every number in a dataset, so it is the same in any file format."""
    total = hashlib.sha256()
    for run in dataset.runs:
        total.update(digest_of([len(run), dict(run.context)]).encode())
        for table in ({"": run.times}, run.observed, run.inputs, run.errors):
            total.update(digest_of(sorted(table)).encode())
            for name in sorted(table):
                total.update(np.ascontiguousarray(table[name], "<f8").ravel().data)
    return total.hexdigest()


class Printable:
    """Shows `text`, which may hold a user's words, in a terminal and in a notebook."""

    @property
    def text(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"


@dataclass(frozen=True)
class Rule:
    """Every constant that a verdict depends on."""

    alpha: float = ALPHA
    margin: float = MARGIN_NATS
    """In nats a sample."""
    units: int = UNITS
    rivals: int = 4
    """How many rivals join the ladder and the unproven programs as finalists."""
    fewest_values: int = 4
    """A run or a sealed stretch with fewer scored values is no unit."""
    block_values: int = BLOCK_VALUES
    """Blocks cut from one stretch touch, so each needs this many scored values."""

    resolution: float = 0.0
    """In nats over all sealed values. Where they are few, it widens what counts as a tie."""

    @staticmethod
    def of(alpha: float = ALPHA, margin: float | None = None) -> "Rule":
        """A `margin` that the user states is never widened."""
        if margin is None:
            return Rule(float(alpha), resolution=RESOLUTION_NATS)
        return Rule(float(alpha), float(margin))

    def tie(self, values: float) -> float:
        """The nats a sample that the selected program may trail by, on this many values."""
        return max(self.margin, min(self.resolution / max(values, 1), _WIDEST_NATS))

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 0.5:
            raise DiscoverError(f"--alpha takes a rate above 0 and below 0.5, not {self.alpha}")
        if not 0 < self.margin < math.inf:
            raise DiscoverError(f"--margin takes nats a sample above 0, not {self.margin}")


@dataclass(frozen=True)
class SealedFile:
    path: str
    sha256: str


@dataclass(frozen=True, repr=False)
class Registration(Printable):
    rule: Rule
    holdout: bool
    """Whether the sealed data is the study's own holdout."""
    runs: int
    rows: int
    data_sha256: str
    search_sha256: str
    """Of the unsealed data and the options that it was read with, which decide the protocol."""
    files: tuple[SealedFile, ...] = ()
    digest: str = ""
    """Covers the fields above and every earlier record of the study."""

    @property
    def data(self) -> str:
        runs = f"{self.runs} run{'s' * (self.runs != 1)}"
        return f"{self.rows:,} rows {'held out of' if self.holdout else 'of new data in'} {runs}"

    @property
    def text(self) -> str:
        rule = self.rule
        lines = [
            f"Sealed: {self.data}",
            "  protocol   the one that the search chose from the unsealed data",
            f"  finalists  the ladder, the first {rule.rivals} rivals, the unproven programs, "
            "each gap's opponent and the control",
            f"  rule       alpha {rule.alpha:g}, a margin of {rule.margin:g} nat a sample, "
            f"at least {rule.units} units",
            *[f"             a tie is within {rule.resolution:g} nats in all, if that is wider"]
            * bool(rule.resolution),
            f"  data hash  {self.data_sha256}",
            f"Digest to publish: {self.digest}",
        ]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        return dict(to_tree(self))
