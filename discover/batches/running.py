"""`batch`: one search a file, and one table of the laws and their constants."""

import contextlib
import inspect
import io
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from discover import api
from discover.audit.registration import Printable
from discover.auditing import as_list
from discover.batches.folder import TABLE, files_of, replace_file, studies_for
from discover.batches.jobs import FileSearch, in_processes, lasting, on_ray
from discover.grammar.errors import DiscoverError
from discover.present.derived import Quantity
from discover.present.fitted import Parameter
from discover.present.printing import columns, one_line, to_csv, to_lists
from discover.study import DEFAULT_BUDGET, Options, Study, search_run

_COLUMNS = ("file", "study", "status", "trust", "family", "law", "form", "r2", "alarms", "error")
_NOT_FOR_A_BATCH = ("audit", "progress", "options")


@dataclass(frozen=True, eq=False, repr=False)
class Batch(Printable):
    table: pd.DataFrame
    """A row for each file, with columns for each constant and derived quantity and its error."""
    path: Path
    """The same as a CSV file."""

    @property
    def text(self) -> str:
        shown = self.table.fillna("")
        rows = [
            tuple(one_line(str(cell)) for cell in (r.file, r.status, r.trust, r.error or r.law))
            for r in shown.itertuples()
        ]
        lines = columns([("file", "status", "trust", "law"), *rows])
        lines += ["", f"Table: {self.path}"]
        if not shown["status"].isin(["converged", "failed"]).all():
            lines.append("Next: the same command searches on where a search has not converged.")
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        found = to_lists(self.table.replace([float("inf"), -float("inf")], float("nan")))
        rows = [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
        return {"table": str(self.path), "results": rows}


def _opened(path: Path) -> Study | None:
    with contextlib.suppress(DiscoverError):
        return study if (study := api.load(path)).outcome else None
    return None


def _row(file: Path, path: Path, problem: str) -> dict[str, Any]:
    if not (study := _opened(path)):
        return {"file": str(file), "status": "failed" if problem else "waiting", "error": problem}
    law, fired = study.selected, ", ".join(alarm.name for alarm in study.alarms if alarm.fired)
    texts = ("; ".join(text.splitlines()) for text in (law.text, law.form))
    cells = (file, path, study.outcome.status, study.trust, law.family, *texts)
    row = dict(zip(_COLUMNS, (*map(str, cells), law.free_run_r2, fired, problem), strict=True))
    estimates: list[Parameter | Quantity] = [*law.parameters, *law.derived.quantities]
    for each in estimates:
        name = each.name + "_" * (each.name in row)
        row |= {name: each.value, f"{name}_stderr": each.stderr}
    return row


def _finished(path: Path, options: Mapping[str, Any]) -> bool:
    if not (study := _opened(path)) or study.status != "converged":
        return False
    return study.result.review is not None or not options.get("alarms", True)


def batch(
    data: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    out: str | os.PathLike[str],
    workers: int | None = None,
    ray: str | None = None,
    on_done: Callable[[int, int], None] | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Batch:
    """Search each file by itself. Called again, it goes on with what has not converged.

    Args:
        data: Files, or folders of them.
        out: The folder for the studies and for results.csv.
        workers: Searches to run at once. By default, one a core.
        ray: Search on Ray: "local", or a cluster's address.
        on_done: Called after each search, with the numbers that are done and that are due.
        stop: Once this is set, the batch ends with the next search that does.
        options: Those of `run`, but for `audit` and `progress`. The budget is each file's.
    """
    known = {*inspect.signature(api.run).parameters, *api.RunOptions.__annotations__}
    for name in options.keys() - known.difference(_NOT_FOR_A_BATCH):
        raise DiscoverError(f"batch has no option {name!r}")
    passing: Any = {n: options[n] for n in options.keys() & Options.__annotations__}
    search_run(options.get("budget", DEFAULT_BUDGET), passing | {"workers": workers})
    options["plugins"] = [
        Path(spec).resolve() if Path(spec).is_file() else spec
        for spec in as_list(options.get("plugins"))
    ]
    files, folder, problems = files_of(as_list(data)), Path(out), dict[Path, str]()
    try:
        studies = studies_for(files, folder, lasting(options))
        due = {s: FileSearch(f, s, options) for f, s in zip(files, studies, strict=True)}
        jobs = [job for job in due.values() if not _finished(job.study, options)]
        jobs.sort(key=lambda job: job.study.exists())
        here = workers or os.cpu_count() or 1
        if jobs:
            slots = here if ray == "local" else workers
            ending = on_ray(jobs, ray, slots) if ray else in_processes(jobs, here)
            with contextlib.suppress(KeyboardInterrupt), contextlib.closing(ending):
                for job, problem in ending:
                    problems[job.study] = problem
                    if on_done:
                        on_done(len(problems), len(jobs))
                    study = _opened(job.study)  # a search in this process takes Ctrl-C itself
                    if (stop and stop.is_set()) or (study and study.status == "interrupted"):
                        break
        rows = [_row(f, s, problems.get(s, "")) for f, s in zip(files, studies, strict=True)]
        table = pd.DataFrame(
            rows, columns=list(dict.fromkeys(n for r in (_COLUMNS, *rows) for n in r))
        )
        to_csv(table, text := io.StringIO())
        replace_file(folder / TABLE, text.getvalue().encode(errors="backslashreplace"))
    except OSError as error:
        raise DiscoverError(f"cannot use {error.filename or out}: {error.strerror}") from error
    if all(row["status"] == "failed" for row in rows):
        raise DiscoverError(f"no file could be searched; {rows[0]['file']}: {rows[0]['error']}")
    return Batch(table, folder / TABLE)
