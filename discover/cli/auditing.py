"""The commands that seal data and open it."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import discover
from discover.cli.common import Json, Plugins, StudyFile, TimeFormat, app, emit, emit_result, option
from discover.present.printing import wrapped

NewData = Annotated[
    list[Path] | None,
    typer.Argument(help="New measurements. By default, what is sealed.", metavar="[DATA...]"),
]
Margin = Annotated[
    float | None,
    option("The loss a sample that counts as a tie. By default 0.01, or more on few rows.", "NATS"),
]


@app.command()
def preregister(
    study: StudyFile,
    data: NewData = None,
    alpha: Annotated[float, option("The chance of a false verdict.", "A")] = 0.05,
    margin: Margin = None,
    time_format: TimeFormat = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Seal the data and the rule for an audit, and print a digest to publish."""
    opened = discover.load(study)
    registration = opened.preregister(
        data, alpha=alpha, margin=margin, time_format=time_format, plugins=plugin or ()
    )
    emit_result(registration, as_json)


@app.command()
def audit(study: StudyFile, plugin: Plugins = None, as_json: Json = False) -> None:
    """Open the sealed data, once, and say whether it confirms the selected program."""
    from discover.present.trust import verdict_text

    opened = discover.load(study)
    record = opened.audit(plugins=plugin or ())
    emit_result(record, as_json)
    if standing := opened.result.standing:
        for line in [*standing.caveats, *wrapped(verdict_text(opened.result), 0)]:
            # the JSON is the record alone, which never changes
            print(line, file=sys.stderr if as_json else sys.stdout)
    if not (as_json or opened.result.refitted):
        print("`discover refit` fits the constants to the opened rows too.", file=sys.stderr)


@app.command()
def refit(study: StudyFile, plugin: Plugins = None, as_json: Json = False) -> None:
    """After an audit, fit the selected law's constants to all rows, the opened ones too."""
    refitted = discover.load(study).refit(plugins=plugin or ())
    emit(refitted.to_json() if as_json else repr(refitted))
