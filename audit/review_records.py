"""What a review leaves in the study. Reading it needs no compiled code."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from discover.audit.alarms.alarm import Alarm
from discover.grammar.program import Program


@dataclass(frozen=True)
class Candidate:
    program: Program
    change: str
    """Its difference from the selected program. Empty for that program itself."""
    nats: float
    """Its score less the shortest."""


@dataclass(frozen=True)
class CandidateSet:
    """The programs that the data cannot rule out, the selected one first."""

    members: tuple[Candidate, ...]
    threshold_nats: float
    assumption: str


@dataclass(frozen=True)
class BicRow:
    """One program beside the selected one. Negative differences favour it."""

    program: Program
    change: str
    constants: int
    delta_bic: float
    delta_nats: float


@dataclass(frozen=True)
class Review:
    alarms: tuple[Alarm, ...]
    errors: Mapping[str, float]
    """The selected program's standard errors by `Constant.key`, never below those of its fit."""
    candidates: CandidateSet
    bic: tuple[BicRow, ...]
    """The selected program first. Empty if the check was not run."""

    def to_json(self) -> dict[str, Any]:
        def rows(records: tuple[Candidate, ...] | tuple[BicRow, ...]) -> list[dict[str, Any]]:
            return [vars(record) | {"program": record.program.to_json()} for record in records]

        return {
            "alarms": [asdict(alarm) for alarm in self.alarms],
            "errors": dict(self.errors),
            "candidates": vars(self.candidates) | {"members": rows(self.candidates.members)},
            "bic": rows(self.bic),
        }

    @staticmethod
    def from_json(tree: dict[str, Any]) -> "Review":
        def fields(row: dict[str, Any]) -> dict[str, Any]:
            return row | {"program": Program.from_json(row["program"])}

        found = tree["candidates"]
        members = tuple(Candidate(**fields(row)) for row in found["members"])
        return Review(
            tuple(Alarm(**alarm) for alarm in tree["alarms"]),
            tree["errors"],
            CandidateSet(members, found["threshold_nats"], found["assumption"]),
            tuple(BicRow(**fields(row)) for row in tree["bic"]),
        )
