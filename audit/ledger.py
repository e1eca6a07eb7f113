"""A study's registrations and verdicts, as a hash chain that only grows.

The chain shows accidents. Against the file's owner, only a published digest helps.
"""

import base64
import contextlib
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

from discover.audit.registration import Registration, digest_of, fingerprint
from discover.audit.verdict import Audit, Role
from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.errors import DiscoverError
from discover.serialise.trees import from_tree, to_tree

Kind = Literal["registration", "finalists", "verdict"]
_DOCUMENT = "audits"
_TABLES = ("observed", "inputs", "errors")
_THREADS = threading.Lock()
"""SQLite orders processes, but the threads of one process share its connection."""


class Documents(Protocol):
    """Where a ledger is kept."""

    path: Path | None

    def get(self, name: str) -> Any: ...

    def put(self, name: str, record: Any) -> None: ...

    def transaction(self) -> contextlib.AbstractContextManager[Any]: ...


@dataclass(frozen=True)
class Finalists:
    """What is frozen before any sealed value is scored."""

    candidates_scored: int
    protocol: RowSelection
    text: str
    selected: Scored
    finalists: tuple[tuple[str, Role, Scored], ...]
    control: Scored | None


@dataclass(frozen=True)
class Docket:
    """A registration, and how far its audit has come."""

    registration: Registration
    finalists: Finalists | None = None
    audit: Audit | None = None

    @property
    def opened(self) -> bool:
        return self.finalists is not None


class Ledger:
    def __init__(self, store: Documents) -> None:
        self._store = store

    def changed(self, what: str) -> DiscoverError:
        return DiscoverError(
            f"{what} in {self._store.path or 'the study'} changed after it was registered, so no "
            "verdict can be given; restore the study from a copy"
        )

    def dockets(self) -> list[Docket]:
        """Oldest first. Refuses a chain that does not match its digests."""
        dockets: list[Docket] = []
        digest = ""
        try:
            for link in self._store.get(_DOCUMENT) or ():
                kind, body = link["kind"], link["body"]
                if link["digest"] != (digest := digest_of([digest, kind, body])):
                    raise self.changed(f"the record of the {kind}")
                if kind == "registration":
                    dockets.append(Docket(from_tree(body | {"digest": digest}, Registration)))
                elif kind == "finalists":
                    dockets[-1] = replace(dockets[-1], finalists=from_tree(body, Finalists))
                else:
                    audit = from_tree(body | {"digest": digest}, Audit)
                    dockets[-1] = replace(dockets[-1], audit=audit)
        except (ValueError, TypeError, LookupError) as error:
            raise self.changed("the record of the audit") from error
        return dockets

    @contextlib.contextmanager
    def writing(self) -> Iterator[list[Docket]]:
        """The dockets, which nobody else can add to until the block ends."""
        with _THREADS, self._store.transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            yield self.dockets()

    def append(self, kind: Kind, record: Registration | Finalists | Audit) -> None:
        """Call it inside `writing`."""
        links = self._store.get(_DOCUMENT) or []
        body = record.to_json() if isinstance(record, Audit) else to_tree(record)
        digest = digest_of([links[-1]["digest"] if links else "", kind, body])
        self._store.put(_DOCUMENT, [*links, {"kind": kind, "body": body, "digest": digest}])

    def keep(self, dataset: Dataset) -> None:
        """Store sealed runs under their hash. Call it inside `writing`."""
        runs = [
            {"times": _text(run.times), "context": dict(run.context)}
            | {t: {name: _text(v) for name, v in getattr(run, t).items()} for t in _TABLES}
            for run in dataset.runs
        ]
        self._store.put(f"sealed {fingerprint(dataset)}", runs)

    def kept(self, registration: Registration, like: Dataset) -> Dataset:
        """The runs that `keep` stored for a registration, in the channels of `like`."""
        try:
            dataset = replace(
                like, runs=tuple(map(_run, self._store.get(f"sealed {registration.data_sha256}")))
            )
        except (ValueError, TypeError, LookupError) as error:
            raise self.changed("the sealed data") from error
        if fingerprint(dataset) != registration.data_sha256:
            raise self.changed("the sealed data")
        return dataset


def _text(values: Floats) -> str | list[Any]:
    text = base64.b64encode(values.astype("<f8").tobytes()).decode()
    return text if values.ndim == 1 else [text, values.shape]


def _array(saved: str | list[Any]) -> Floats:
    text, shape = (saved, -1) if isinstance(saved, str) else saved
    return np.frombuffer(base64.b64decode(text), "<f8").reshape(shape)


def _run(tree: Mapping[str, Any]) -> Run:
    observed, inputs, errors = ({n: _array(v) for n, v in tree[t].items()} for t in _TABLES)
    return Run(_array(tree["times"]), observed, inputs, errors, tree["context"])
