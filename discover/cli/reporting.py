"""The commands that hand a law on: as a page, or as code."""

from pathlib import Path
from typing import Annotated

import discover
from discover.cli.common import Json, Plugins, Rank, StudyFile, app, emit, option
from discover.present.printing import new_file


@app.command()
def report(
    study: StudyFile,
    out: Annotated[Path | None, option("The page. By default, STUDY's name.", "FILE.html")] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write the study as one HTML page that works offline."""
    path = str(discover.load(study).report(out, plugins=plugin or ()))
    emit({"report": path} if as_json else path)


@app.command()
def plot(
    study: StudyFile,
    out: Annotated[Path, option("A new .png, .svg or .pdf file.", "FILE.png")],
    kind: Annotated[str, option("fit, residuals, phase, energy or search.", "KIND")] = "fit",
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Draw one of the report's figures."""
    discover.load(study).plot(kind, out=out, plugins=plugin or ())
    emit({"plot": str(out)} if as_json else str(out))


@app.command()
def export(
    study: StudyFile,
    to: Annotated[
        str, option("python, sympy, latex, torch, control or sbml.", "FORMAT")
    ] = "python",
    out: Annotated[Path | None, option("Write it to this new file.", "FILE")] = None,
    rank: Rank = 1,
    as_json: Json = False,
) -> None:
    """Print the law as code that works without this package."""
    source = discover.load(study).ranked(rank).export(to)
    if out:
        with new_file(out) as file:
            file.write(source)
    emit({"to": to, "source": source} if as_json else str(out or source.rstrip("\n")))
