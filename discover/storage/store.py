"""The study file: one SQLite database, written a transaction at a time. Nothing in it is run."""

import contextlib
import itertools
import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import filelock
import numpy as np

from discover.evaluators.dataset import Dataset, Floats, Run
from discover.evaluators.results import Scored
from discover.evaluators.row_selection import RowSelection
from discover.grammar.errors import DiscoverError
from discover.grammar.program import Program
from discover.search.records import Entry, Outcome, Stage, Trial
from discover.serialise.trees import from_tree, store_as_list, to_tree
from discover.storage.settings import Settings

T = TypeVar("T")
FORMAT_VERSION = 3
"""Earlier formats lack some keys that have defaults, and hold models that `upgraded` converts."""
_APPLICATION_ID = 0x4D444C44  # "MDLD"
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE documents (name TEXT PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE arrays (run INTEGER, role TEXT, name TEXT, shape TEXT, doubles BLOB);
CREATE TABLE stages (stage INTEGER PRIMARY KEY, protocol TEXT NOT NULL, rounds INTEGER NOT NULL);
CREATE TABLE trials (stage INTEGER, round INTEGER, parent TEXT, parent_nats REAL, scored TEXT);
"""
_CHUNK = 2**23
"""The doubles in one row of `arrays`. SQLite holds at most 1 GB in a value."""

store_as_list(Entry)


def _text(record: Any) -> str:
    return json.dumps(to_tree(record))


def _record(text: str, kind: type[T]) -> T:
    return from_tree(json.loads(text), kind)


class Store:
    """A study in a file, or in memory when `path` is None."""

    def __init__(self, connection: sqlite3.Connection, path: Path | None) -> None:
        self._db, self.path = connection, path

    @staticmethod
    def create(dataset: Dataset, settings: Settings) -> "Store":
        """A new study in memory. `save` gives it a file."""
        store = Store(sqlite3.connect(":memory:", check_same_thread=False), None)
        store._db.executescript(_SCHEMA)
        with store.transaction():
            store.put("settings", settings)
            store.extend(dataset, 0)
        return store

    def extend(self, dataset: Dataset, stored: int) -> None:
        """Write the runs after the first `stored`. Call it inside a `transaction`."""
        contexts = [dict(run.context) for run in dataset.runs]
        tree = to_tree(replace(dataset, runs=()))
        del tree["runs"]
        self.put("dataset", tree | {"contexts": contexts})
        for index, run in enumerate(dataset.runs[stored:], stored):
            tables = {"times": {"": run.times}, "observed": run.observed}
            for role, arrays in (tables | {"inputs": run.inputs, "errors": run.errors}).items():
                for name, array in arrays.items():
                    shape, flat = json.dumps(array.shape), array.ravel()
                    for first in range(0, max(flat.size, 1), _CHUNK):
                        doubles = flat[first : first + _CHUNK].astype("<f8").tobytes()
                        row = (index, role, name, shape, doubles)
                        self._db.execute("INSERT INTO arrays VALUES (?, ?, ?, ?, ?)", row)

    @staticmethod
    def open(path: Path) -> "Store":
        if not path.is_file():
            raise DiscoverError(f"there is no study at {path}")
        try:
            db = sqlite3.connect(path.resolve(), timeout=60, check_same_thread=False)
            db.execute("PRAGMA trusted_schema = OFF")
            kind, version = (
                db.execute(f"PRAGMA {n}").fetchone()[0] for n in ("application_id", "user_version")
            )
        except sqlite3.Error as error:
            raise DiscoverError(f"{path} is not a readable study: {error}") from error
        if kind != _APPLICATION_ID:
            raise DiscoverError(f"{path} is not a study; `discover run` makes one from data")
        if version > FORMAT_VERSION:
            raise DiscoverError(f"{path} has study format {version}; upgrade discover to open it")
        return Store(db, path)

    def save(self, path: Path) -> None:
        """Copy the study to a new file and go on there. The file appears whole or not at all."""
        check_free(path)
        draft = path.with_name(f".{path.name}.{os.getpid()}.part")
        try:
            with contextlib.closing(sqlite3.connect(draft)) as target:
                self._db.backup(target)
            with _lock(path):
                check_free(path)
                draft.replace(path)
        except (sqlite3.Error, OSError) as error:
            raise DiscoverError(f"cannot write the study {path}: {error}") from error
        finally:
            draft.unlink(missing_ok=True)
        self._db, self.path = Store.open(path)._db, path

    def exclusive(self) -> contextlib.AbstractContextManager[None]:
        """Refuses if another search holds the study. The hold ends with the process."""
        return _lock(self.path) if self.path else contextlib.nullcontext()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._db:
                yield self._db
        except sqlite3.Error as error:
            message = f"cannot use the study {self.path}: {error}; what it last saved is kept"
            raise DiscoverError(message) from error

    def _rows(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise DiscoverError(f"{self.path} is not a readable study: {error}") from error

    def put(self, name: str, record: Any) -> None:
        """Write a record or a tree as a JSON document. Call it inside a `transaction`."""
        self._db.execute("REPLACE INTO documents VALUES (?, ?)", (name, _text(record)))
        self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def write(self, name: str, record: Any) -> None:
        """The same in a transaction of its own."""
        with self.transaction():
            self.put(name, record)

    def get(self, name: str) -> Any:
        rows = self._rows("SELECT body FROM documents WHERE name = ?", name)
        return json.loads(rows[0][0]) if rows else None

    def read(self, name: str, kind: type[T]) -> T | None:
        tree = self.get(name)
        return None if tree is None else from_tree(tree, kind)

    def settings(self) -> Settings:
        return from_tree(self.get("settings"), Settings)

    def dataset(self) -> Dataset:
        """Every row that was read, sealed ones included."""
        tree = self.get("dataset")
        arrays: dict[tuple[int, str], dict[str, Floats]] = defaultdict(dict)
        rows = self._rows("SELECT * FROM arrays ORDER BY rowid")
        for (run, role, name, shape), chunks in itertools.groupby(rows, lambda row: row[:4]):
            doubles = b"".join(chunk[4] for chunk in chunks)
            arrays[run, role][name] = np.frombuffer(doubles, "<f8").reshape(json.loads(shape))
        runs = (
            Run(
                arrays[i, "times"][""],
                arrays[i, "observed"],
                arrays[i, "inputs"],
                arrays[i, "errors"],
                context,
            )
            for i, context in enumerate(tree["contexts"])
        )
        return from_tree(tree | {"runs": runs}, Dataset)

    def stages(self) -> list[Stage]:
        trials = defaultdict(list)
        for stage, number, parent, nats, scored in self._rows(
            "SELECT * FROM trials ORDER BY rowid"
        ):
            parent = parent and _record(parent, Program)
            trials[stage].append(Trial(_record(scored, Scored), number, parent, nats))
        return [
            Stage(_record(protocol, RowSelection), rounds, trials[stage])
            for stage, protocol, rounds in self._rows("SELECT * FROM stages ORDER BY stage")
        ]

    def record(self, index: int, stage: Stage, outcome: Outcome | None) -> None:
        protocol = _text(stage.protocol)
        rows = [
            (index, t.round, t.parent and _text(t.parent), t.parent_nats, _text(t.scored))
            for t in stage.trials
        ]
        with self.transaction() as db:
            db.execute("REPLACE INTO stages VALUES (?, ?, ?)", (index, protocol, stage.rounds))
            db.executemany("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows)
            if outcome:
                self.put("outcome", outcome)
            if outcome and stage.trials:  # the review was of an earlier answer
                self.put("review", None)

    def conclude(self, outcome: Outcome) -> None:
        self.write("outcome", outcome)

    def write_refit(self, entry: Entry, selected: Scored) -> None:
        """Store `selected` with other constants."""
        self.write("refit", {"of": selected.fit.values, "entry": entry})

    def refit(self, selected: Scored) -> Entry | None:
        """None if there is none, or the search has gone on to another answer since."""
        tree = self.get("refit")
        current = tree and tree["of"] == selected.fit.values
        return from_tree(tree["entry"], Entry) if current else None

    def outcome(self) -> Outcome | None:
        return self.read("outcome", Outcome)


def check_free(path: Path) -> None:
    if os.path.lexists(path):
        raise DiscoverError(f"{path} exists already; choose another --out, or `discover resume` it")
    if not path.parent.is_dir():
        raise DiscoverError(f"there is no folder {path.parent} to hold the study")


class _Busy(DiscoverError):
    pass


@contextlib.contextmanager
def claimed(stem: Path) -> Iterator[Path]:
    """An unused name for a study, which no search that starts meanwhile will choose."""
    name = "".join(letter if letter.isprintable() else "_" for letter in stem.name)
    for number in itertools.count(1):
        path = stem.parent / (f"{name}-{number}.study" if number > 1 else f"{name}.study")
        with contextlib.ExitStack() as stack:
            if os.path.lexists(path):  # the lock would follow a link
                continue
            try:
                stack.enter_context(_lock(path, "claim"))
            except _Busy:
                continue
            if not os.path.lexists(path):
                yield path
                return


@contextlib.contextmanager
def _lock(path: Path, kind: str = "lock") -> Iterator[None]:
    marker = path.resolve().with_name(f".{path.resolve().name}.{kind}")
    lock = filelock.FileLock(marker, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise _Busy(
            f"another search is writing {path}; `discover show` reads it meanwhile"
        ) from error
    except OSError as error:
        raise DiscoverError(f"cannot write beside {path}: {error.strerror}") from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            marker.unlink()
        lock.release()
