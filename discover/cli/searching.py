"""The commands that read data, search, and show or simulate the answer."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import discover
from discover.batches.signatures import with_options_of
from discover.cli.common import (
    Budget,
    Context,
    Data,
    Device,
    Errors,
    Full,
    Inputs,
    Json,
    NoAlarms,
    Observe,
    Pairs,
    Plugins,
    Rank,
    Rounds,
    RunColumn,
    Step,
    StudyFile,
    Time,
    TimeFormat,
    Workers,
    app,
    emit,
    emit_result,
    emit_study,
    numbers,
    option,
    progress_line,
    settings,
)
from discover.columns import column_options
from discover.grammar.errors import Diverged
from discover.present.printing import to_csv, to_lists, write_csv

Texts = list[str] | None
Ray = Annotated[str | None, option("Fit on Ray: `local`, or a cluster's address.", "WHERE")]
Pysr = Annotated[bool, option("Let PySR propose terms too.", None, "--pysr")]
PysrPython = Annotated[str | None, option("As --pysr, under this interpreter.", "PYTHON")]
Scale = Annotated[str | None, option("The column of scales, in a table of couplings.", "COL")]
Symbols = Annotated[str | None, option("A column whose values are symbols.", "COL")]
Holdout = Annotated[
    float | None,
    option("The share of rows to seal. By default 0.2, if that can decide.", "FRACTION"),
]
Layout = Annotated[str | None, option("What kind of data it is, such as series or fields.", "NAME")]
Target = Annotated[str | None, option("The column to find as a formula of the others.", "COL")]
Positions = Annotated[Texts, option("Where each observed column's sensor is in a field.", "XS")]


@app.command()
def demo(as_json: Json = False) -> None:
    """Find the law of a built-in world, and compare it with the truth."""
    from discover.cli import demo

    with progress_line() as progress:
        study = demo.search(progress)
    emit(study.to_json() if as_json else "\n".join(demo.story(study)))


@app.command()
def peek(
    data: Data, time: Time = None, dt: Step = None, observe: Observe = None, input: Inputs = None,
    run: RunColumn = None, context: Context = None, error: Errors = None, scale: Scale = None,
    symbols: Symbols = None, layout: Layout = None, time_format: TimeFormat = None,
    target: Target = None, positions: Positions = None, plugin: Plugins = None,
    as_json: Json = False,
) -> None:  # fmt: skip
    """Show how the files are read, and each column's role."""
    from discover.present.views import reading_json, reading_text

    reading = discover.peek(data, **column_options(locals()), plugins=plugin or ())
    emit(reading_json(reading) if as_json else reading_text(reading))


@app.command()
def run(
    data: Data,
    out: Annotated[Path | None, option("The new study. By default, DATA's name.", "STUDY")] = None,
    time: Time = None, dt: Step = None, observe: Observe = None, input: Inputs = None,
    run: RunColumn = None, context: Context = None, error: Errors = None,
    scale: Scale = None, symbols: Symbols = None, layout: Layout = None,
    time_format: TimeFormat = None, target: Target = None, positions: Positions = None,
    budget: Budget = "60s", rounds: Rounds = None,
    seed: Annotated[int, option("Decides which rows are sealed.", "N")] = 0,
    holdout: Holdout = None,
    audit: Annotated[list[Path] | None, option("A file to seal for the audit.", "DATA")] = None,
    start: Annotated[Texts, option("Your equation, to be edited.", "EQUATION")] = None,
    require: Annotated[Texts, option("Terms that the law must have.", "EQUATION")] = None,
    forbid: Annotated[Texts, option("Terms or modules that it may not have.", "WHAT")] = None,
    compare: Annotated[Texts, option("Your equation, to be scored as it is.", "EQUATION")] = None,
    fix: Annotated[Pairs, option("The known value of a constant of yours.", "NAME=V")] = None,
    guess: Annotated[Pairs, option("A starting value for a constant of yours.", "NAME=V")] = None,
    factor: Annotated[Texts, option("A context that multiplies a coupling.", "CONTEXT")] = None,
    initial: Annotated[Pairs, option("A known start: a number or a context.", "NAME=V")] = None,
    per_run: Annotated[Texts, option("Constants that differ from run to run.", "NAMES")] = None,
    device: Device = None,
    workers: Workers = None, ray: Ray = None, plugin: Plugins = None, pysr: Pysr = False,
    pysr_python: PysrPython = None, no_alarms: NoAlarms = False, full: Full = False,
    as_json: Json = False,
) -> None:  # fmt: skip
    """Search for the law of the data. Ctrl-C stops and keeps the best answer."""
    options = _run_options(locals())
    with progress_line() as progress:
        study = discover.run(data, out=out, audit=audit, progress=progress, **options)
    emit_study(study, as_json, full)


def _run_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `run` and `batch` share, as the API takes them."""
    plain = ("budget", "seed", "holdout", "rounds", "workers", "ray", "device")
    lists = ("start", "require", "forbid", "compare", "factor", "per_run")
    return {
        **column_options(given),
        **{name: given[name] for name in plain},
        **{name: given[name] or () for name in lists},
        **{name: numbers(f"--{name}", given[name]) for name in ("fix", "guess")},
        "initial": settings("--initial", given["initial"]),
        "plugins": given["plugin"] or (),
        "pysr": given["pysr_python"] or given["pysr"],
        "alarms": not given["no_alarms"],
    }


@app.command()
@with_options_of(run, "audit", "full")
def batch(
    data: Annotated[
        list[Path], typer.Argument(help="Files, or folders of them.", metavar="DATA...")
    ],
    out: Annotated[Path, option("The folder for the studies and the table.", "FOLDER")],
    workers: Annotated[int | None, option("Searches at once. By default, one a core.", "N")] = None,
    **given: Any,
) -> None:
    """Search each file by itself, and write one table. The same command again searches on."""
    from discover.batches.running import batch

    def tell(done: int, due: int) -> None:
        if sys.stderr.isatty():
            print(f"{done} of {due} searches have ended", end="\r\n"[done == due], file=sys.stderr)

    found = batch(data, out=out, on_done=tell, **_run_options(given | {"workers": workers}))
    emit_result(found, given["as_json"])


@app.command()
def resume(
    study: StudyFile, budget: Budget = "60s", rounds: Rounds = None, workers: Workers = None,
    ray: Ray = None, plugin: Plugins = None, pysr: Pysr = False, pysr_python: PysrPython = None,
    no_alarms: NoAlarms = False, device: Device = None, full: Full = False, as_json: Json = False,
) -> None:  # fmt: skip
    """Search on from where a study stopped."""
    with progress_line() as progress:
        opened = discover.load(study).resume(
            budget, rounds=rounds, workers=workers, ray=ray, plugins=plugin or (),
            pysr=pysr_python or pysr, alarms=not no_alarms, progress=progress, device=device,
        )  # fmt: skip
    emit_study(opened, as_json, full)


@app.command()
def show(
    study: StudyFile,
    rank: Rank = 1,
    latex: Annotated[bool, option("Print the equations alone, as LaTeX.", None, "--latex")] = False,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show the selected program or a rival. Works during a search."""
    opened = discover.load(study)
    if latex and not as_json:
        emit(opened.ranked(rank).latex)
    else:
        emit_study(opened, as_json, full, rank)


@app.command()
def simulate(
    study: StudyFile,
    like: Annotated[
        Path | None, option("Take times, inputs and the start from this file.", "DATA")
    ] = None,
    given: Annotated[int, option("Rows of --like that give the starting state.", "N")] = 50,
    initial: Annotated[Pairs, option("A state's starting value.", "NAME=V")] = None,
    until: Annotated[float | None, option("The last time.", "T")] = None,
    set: Annotated[Pairs, option("Change a constant, or hold an input.", "NAME=V")] = None,
    bands: Annotated[bool, option("Add a new measurement's 95% band.", None, "--bands")] = False,
    out: Annotated[Path | None, option("Write it to this new file.", "FILE.csv")] = None,
    time_format: TimeFormat = None,
    rank: Rank = 1,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Print a free run of the law as CSV."""
    law = discover.load(study).ranked(rank)
    try:
        table = law.simulate(
            like,
            given=given,
            initial=numbers("--initial", initial),
            until=until,
            set=numbers("--set", set),
            bands=bands,
            time_format=time_format,
            plugins=plugin or (),
        )
    except Diverged as diverged:
        if out:
            write_csv(diverged.partial, out)
        elif not as_json:
            to_csv(diverged.partial, sys.stdout)
        raise
    if out:
        write_csv(table, out)
        emit({"file": str(out), "rows": len(table)} if as_json else str(out))
    elif as_json:
        emit({"columns": to_lists(table)})
    else:
        to_csv(table, sys.stdout)


@app.command()
def validate(
    study: StudyFile, data: Data,
    given: Annotated[int | None, option("Rows that give each start. By default 50.", "N")] = None,
    plot: Annotated[Path | None, option("Draw the data and the forecasts.", "FILE.png")] = None,
    time_format: TimeFormat = None, rank: Rank = 1, plugin: Plugins = None, as_json: Json = False,
) -> None:  # fmt: skip
    """Say how well free runs of the law predict other data. Nothing is fitted or stored."""
    law = discover.load(study).ranked(rank)
    found = law.validate(data, given=given, time_format=time_format, plugins=plugin or ())
    if plot:
        found.plot(plot)
    emit_result(found, as_json, plot=plot)
