"""Preregistration, the one audit that it allows, and where a study stands with both."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from discover.audit.registration import ALPHA, Printable, Registration, Rule, digest_of
from discover.audit.verdict import Audit, Verdict
from discover.grammar.errors import DiscoverError
from discover.ledger import Docket, Ledger
from discover.sealing import holdout_registration, new_data

if TYPE_CHECKING:
    from discover.evaluators.dataset import Dataset
    from discover.reading import Source
    from discover.study import Study


def register_holdout(study: "Study", audit_data: "Sequence[Source | Dataset]" = ()) -> None:
    """Before a search: register `audit_data`, or else the holdout, under the default rule."""
    if audit_data or study.settings.seal:
        preregister(study, list(audit_data))


def preregister(
    study: "Study",
    data: "Source | Dataset | Sequence[Source | Dataset] | None" = None,
    *,
    alpha: float = ALPHA,
    margin: float | None = None,
) -> Registration:
    """Seal `data` and the rule for the next audit. Without `data`, set the rule for what is sealed.

    It takes the place of a registration that was never opened, which stays on record.
    """
    rule, ledger = Rule.of(alpha, margin), Ledger(study.store)
    sources: Any = data if isinstance(data, list | tuple) else [] if data is None else [data]
    # Reading files is slow, so it is done first, and done again if an audit came in between.
    while True:
        before = ledger.dockets()
        registration, dataset = _draft(study, sources, rule, before)
        with ledger.writing() as dockets:
            if [d.opened for d in dockets] != [d.opened for d in before]:
                continue
            if not dockets or replace(dockets[-1].registration, digest="") != registration:
                if dataset:
                    ledger.keep(dataset)
                ledger.append("registration", registration.to_json())
            return ledger.dockets()[-1].registration


def _draft(
    study: "Study", sources: "Sequence[Source | Dataset]", rule: Rule, dockets: Sequence[Docket]
) -> "tuple[Registration, Dataset | None]":
    opened = [docket.registration for docket in dockets if docket.opened]
    if dockets and dockets[-1].opened and not dockets[-1].audit:
        raise DiscoverError("an audit of this study is unfinished; `discover audit` finishes it")
    if sources:
        ledger = Ledger(study.store)
        spent = [ledger.kept(old, study.dataset) for old in opened if not old.holdout]
        registration, dataset = new_data(study, sources, spent, rule)
        if all(old.data_sha256 != registration.data_sha256 for old in opened):
            return registration, dataset
    elif dockets and not dockets[-1].opened:
        return replace(dockets[-1].registration, rule=rule, digest=""), None
    elif study.settings.seal and not any(old.holdout for old in opened):
        return holdout_registration(study, rule), None
    cause = "the sealed data has been opened" if opened else "this study has no sealed data"
    if not opened and study.settings.unsealed_because:
        raise DiscoverError(f"{cause}: {study.settings.unsealed_because}")
    raise DiscoverError(f"{cause}; seal new measurements with `discover preregister STUDY DATA...`")


def audit(study: "Study") -> Audit:
    """Open the sealed data, once. Every later call returns the same record.

    Several processes may get here at once. Each step is stored by whichever is first, and the
    others go on from what was stored.
    """
    ledger = Ledger(study.store)
    if not ledger.dockets():
        preregister(study)
    while not (docket := (before := ledger.dockets())[-1]).audit:
        from discover.opening import freeze, judge, sealed_data

        registration = docket.registration
        dataset, seal = sealed_data(study, registration)
        if docket.opened:
            body = judge(study, registration, docket.finalists, dataset, seal).to_json()
        else:
            body = freeze(study, registration.rule)
        with ledger.writing() as dockets:
            own = dockets[len(before) - 1]
            if own.audit:
                return own.audit
            if len(dockets) == len(before) and own.opened == docket.opened:
                ledger.append("verdict" if docket.opened else "finalists", body)
    return docket.audit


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


def standing(study: "Study") -> Standing | None:
    """None if nothing was ever registered. It loads neither torch nor the compiled filter."""
    try:
        dockets = Ledger(study.store).dockets()
    except DiscoverError as error:  # the law can still be shown, without a verdict
        return Standing(None, problem=str(error))
    if not dockets:
        return None
    *older, last = dockets
    covered, problem = True, ""
    if frozen := last.finalists:
        outcome = study.outcome
        selected = outcome.ladder[-1].scored
        now = [outcome.candidates_scored, selected.program.to_json(), vars(selected.fit)]
        then = [frozen["candidates_scored"], *map(frozen["selected"].get, ("program", "fit"))]
        covered = digest_of(now) == digest_of(then)
        problem = (
            "" if last.audit else "An audit began and is unfinished; its finalists are frozen."
        )
    earlier = tuple(docket.audit.verdict for docket in older if docket.audit)
    return Standing(last.registration, last.audit, covered, earlier, problem)
