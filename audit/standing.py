"""Where a study stands with its audits. Reading that needs no compiled code."""

from dataclasses import dataclass
from typing import Any

from discover.audit.ledger import Ledger
from discover.audit.registration import Printable, Registration, digest_of
from discover.audit.verdict import Audit, Verdict
from discover.evaluators.results import Scored
from discover.grammar.errors import DiscoverError
from discover.serialise.trees import to_tree


@dataclass(frozen=True, repr=False)
class Standing(Printable):
    """The newest registration, and what became of it."""

    registration: Registration | None
    """None if the record is damaged."""
    audit: Audit | None = None
    covered: bool = True
    """False once the search has gone on after the finalists were frozen."""
    earlier: tuple[Verdict, ...] = ()
    """The verdicts of the audits before this one."""
    problem: str = ""

    @property
    def verdict(self) -> Verdict | None:
        return self.audit.verdict if self.audit else None

    @property
    def caveats(self) -> list[str]:
        lines = [self.problem] if self.problem else []
        if not self.covered:
            lines.append(
                "The search went on after the audit, and what it found since is not covered. "
                "A new audit needs new data."
            )
        if self.earlier:
            lines.append(f"Earlier audits, each with its own alpha: {', '.join(self.earlier)}.")
        return lines

    @property
    def text(self) -> str:
        if self.registration is None:
            return f"Audit: void; {self.problem}"
        if self.audit is None:
            lines = [f"Audit: sealed, {self.registration.data}; `discover audit` opens it, once"]
        elif self.covered:
            lines = [f"Audit: {self.verdict}", self.audit.reason]
        else:
            audited = "; ".join(self.audit.selected.splitlines())
            lines = [f"Audit: not covered; the verdict was {self.verdict}, for {audited}"]
        return "\n  ".join([*lines, *self.caveats, f"Registration: {self.registration.digest}"])

    def to_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "covered": self.covered if self.audit else None,
            "digest": self.registration and self.registration.digest,
            "registration": self.registration and self.registration.to_json(),
            "record": self.audit and self.audit.to_json(),
            "earlier": list(self.earlier),
            "text": self.text,
        }


def standing(ledger: Ledger, selected: Scored, candidates_scored: int) -> Standing | None:
    """The state of the study's audit. None if nothing was ever registered."""
    try:
        dockets = ledger.dockets()
    except DiscoverError as error:  # the law can still be shown, without a verdict
        return Standing(None, problem=str(error))
    if not dockets:
        return None
    *older, last = dockets
    covered, problem = True, ""
    if frozen := last.finalists:
        now = [candidates_scored, selected.program, selected.fit]
        then = [frozen.candidates_scored, frozen.selected.program, frozen.selected.fit]
        covered = digest_of(to_tree(now)) == digest_of(to_tree(then))  # NaN is not equal to itself
        problem = (
            "" if last.audit else "An audit began and is unfinished; its finalists are frozen."
        )
    earlier = tuple(docket.audit.verdict for docket in older if docket.audit)
    return Standing(last.registration, last.audit, covered, earlier, problem)
