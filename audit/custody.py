"""Sealed data from its registration to the one audit that it allows."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from discover.audit.ledger import Docket, Finalists, Ledger
from discover.audit.registration import Registration, Rule, SealedFile, digest_of, fingerprint
from discover.audit.seal import Seal, unsealed
from discover.audit.verdict import Audit
from discover.evaluators.dataset import Dataset
from discover.grammar.errors import DiscoverError

Intake = Callable[[Sequence[Dataset]], tuple[Dataset, Sequence[Path]]]
"""Gives new measurements and their files. It refuses any that repeat the data passed to it."""


def file_hash(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise DiscoverError(f"cannot read the audit file {path}: {error.strerror}") from error


@dataclass(frozen=True)
class Custody:
    """A study's data as an audit sees it."""

    ledger: Ledger
    dataset: Dataset
    added_runs: int
    seal: Seal
    known_inputs: tuple[str, ...]
    unsealed_because: str

    def _search_hash(self) -> str:
        """Of the runs that the study began with. Later ones are no part of a registration."""
        seal, runs = self.seal, self.dataset.runs
        first = replace(self.dataset, runs=runs[: len(runs) - self.added_runs])
        return digest_of([fingerprint(unsealed(first, seal, self.known_inputs)), seal])

    def _holdout(self, rule: Rule) -> Registration:
        seal, dataset = self.seal, self.dataset
        held = tuple(dataset.runs[run].take(slice(first, end)) for run, first, end in seal)
        runs, rows = len({run for run, _, _ in seal}), sum(map(len, held))
        data_hash = fingerprint(replace(dataset, runs=held))
        return Registration(rule, True, runs, rows, data_hash, self._search_hash())

    def register(self, rule: Rule, intake: Intake | None = None) -> Registration:
        """Seal new data and the rule for the next audit, or set the rule for what is sealed.

        It takes the place of a registration that was never opened, which stays on record.
        """
        # Reading files is slow, so it is done first, and done again if an audit came in between.
        while True:
            before = self.ledger.dockets()
            registration, dataset = self._draft(rule, intake, before)
            with self.ledger.writing() as dockets:
                if [d.opened for d in dockets] != [d.opened for d in before]:
                    continue
                if not dockets or replace(dockets[-1].registration, digest="") != registration:
                    if dataset:
                        self.ledger.keep(dataset)
                    self.ledger.append("registration", registration)
                return self.ledger.dockets()[-1].registration

    def _draft(
        self, rule: Rule, intake: Intake | None, dockets: Sequence[Docket]
    ) -> tuple[Registration, Dataset | None]:
        opened = [docket.registration for docket in dockets if docket.opened]
        if dockets and dockets[-1].opened and not dockets[-1].audit:
            raise DiscoverError(
                "an audit of this study is unfinished; `discover audit` finishes it"
            )
        if intake:
            spent = [self.ledger.kept(old, self.dataset) for old in opened if not old.holdout]
            dataset, paths = intake(spent)
            files = tuple(SealedFile(str(path.resolve()), file_hash(path)) for path in paths)
            size, data_hash = (len(dataset.runs), dataset.rows), fingerprint(dataset)
            if all(old.data_sha256 != data_hash for old in opened):
                hashes = data_hash, self._search_hash()
                return Registration(rule, False, *size, *hashes, files), dataset
        elif dockets and not dockets[-1].opened:
            return replace(dockets[-1].registration, rule=rule, digest=""), None
        elif self.seal and not any(old.holdout for old in opened):
            return self._holdout(rule), None
        cause = "the sealed data has been opened" if opened else "this study has no sealed data"
        if not opened and self.unsealed_because:
            raise DiscoverError(f"{cause}: {self.unsealed_because}")
        raise DiscoverError(
            f"{cause}; seal new measurements with `discover preregister STUDY DATA...`"
        )

    def sealed_data(self, registration: Registration) -> tuple[Dataset, Seal]:
        """The registered data and its sealed rows. Refuses if anything differs from its hash."""
        if self._search_hash() != registration.search_sha256:
            raise self.ledger.changed("the search's data")
        if registration.holdout:
            if self._holdout(registration.rule).data_sha256 != registration.data_sha256:
                raise self.ledger.changed("the holdout")
            return self.dataset, self.seal
        for file in registration.files:
            # The study holds its own copy, so a file that has only gone away does no harm.
            if Path(file.path).is_file() and file_hash(Path(file.path)) != file.sha256:
                raise DiscoverError(
                    f"{file.path} changed after it was registered; restore it, or move it away to "
                    "audit the copy in the study"
                )
        dataset = self.ledger.kept(registration, self.dataset)
        return dataset, tuple((index, 0, len(run)) for index, run in enumerate(dataset.runs))

    def audit(
        self,
        freeze: Callable[[Rule], Finalists],
        judge: Callable[[Registration, Finalists, Dataset, Seal], Audit],
    ) -> Audit:
        """Open the sealed data, once. Every later call returns the same record.

        Several processes may get here at once. Each step is stored by whichever is first, and the
        others go on from what was stored.
        """
        if not self.ledger.dockets():
            self.register(Rule.of())
        while not (docket := (before := self.ledger.dockets())[-1]).audit:
            registration, frozen = docket.registration, docket.finalists
            sealed = self.sealed_data(registration)
            step = judge(registration, frozen, *sealed) if frozen else freeze(registration.rule)
            with self.ledger.writing() as dockets:
                own = dockets[len(before) - 1]
                if own.audit:
                    return own.audit
                if len(dockets) == len(before) and own.opened == docket.opened:
                    self.ledger.append("verdict" if frozen else "finalists", step)
        return docket.audit
