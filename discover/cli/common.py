"""What the commands share: the application, their options, and printing."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol

import typer

from discover.grammar.errors import DiscoverError

if TYPE_CHECKING:
    from discover.law import Law
    from discover.study import Progress, Study

app = typer.Typer(
    help="Find the shortest law that predicts a set of measurements.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("discover", version("mdl-discover"))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    """Holds the options that come before a command."""


def option(text: str, metavar: str | None = None, *names: str) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, show_default=metavar != "COLS")


Data = Annotated[list[Path], typer.Argument(help="Data files. Each is one run.", metavar="DATA...")]
StudyFile = Annotated[Path, typer.Argument(help="A study that `run` made.", metavar="STUDY")]
Time = Annotated[str | None, option("The time column.", "COL")]
Step = Annotated[float | None, option("The time between rows, if no column holds it.", "SECONDS")]
Observe = Annotated[list[str] | None, option("Columns that the law must explain.", "COLS")]
Inputs = Annotated[list[str] | None, option("Columns that drove the system.", "COLS")]
RunColumn = Annotated[str | None, option("The column that says which run a row is in.", "COL")]
Context = Annotated[list[str] | None, option("Settings that are constant in each run.", "COLS")]
Errors = Annotated[list[str] | None, option("Error bars of the observed columns.", "COLS")]
TimeFormat = Annotated[str | None, option("How the times are written, such as %M:%S.", "FORMAT")]
Budget = Annotated[str, option("How long to search at most, such as 90s or 5m.", "TIME")]
Rounds = Annotated[int | None, option("Stop after this many rounds of edits.", "N")]
Workers = Annotated[int | None, option("Fits to run at once. By default, one a core.", "N")]
Rank = Annotated[int, option("1 is the selected program; its rivals follow.", "K")]
Full = Annotated[bool, option("Print everything, in place of one screen.", None, "--full")]
Json = Annotated[bool, option("Print one JSON object.", None, "--json")]
Plugins = Annotated[
    list[str] | None, option("A plug-in to load. May be repeated.", "FILE_OR_MODULE", "--plugin")
]
Device = Annotated[
    str | None, option("A torch device for fields and the learned energy, such as cuda.", "NAME")
]
NoAlarms = Annotated[bool, option("Skip the checks after the search.", None, "--no-alarms")]
Pairs = list[str] | None


def settings(flag: str, texts: Pairs, form: str = "NAME=VALUE") -> dict[str, str]:
    found = {}
    for text in texts or ():
        for pair in text.split(",") if text.count("=") > 1 else [text]:
            name, equals, value = pair.rpartition("=")
            if not equals:
                raise DiscoverError(f"{flag} takes {form}, not {pair!r}")
            found[name.strip()] = value
    return found


def numbers(flag: str, texts: Pairs) -> dict[str, float]:
    found = {}
    for name, value in settings(flag, texts, "NAME=NUMBER").items():
        try:
            found[name] = float(value)
        except ValueError:
            raise DiscoverError(f"{flag} takes NAME=NUMBER, not {f'{name}={value}'!r}") from None
    return found


def emit(result: str | dict[str, Any]) -> None:
    print(result if isinstance(result, str) else json.dumps(result))


class _Answer(Protocol):
    @property
    def text(self) -> str: ...

    def to_json(self) -> dict[str, Any]: ...


def emit_result(result: _Answer, as_json: bool, **more: Path | None) -> None:
    """`more` names the files that were asked for as well, such as a plot."""
    files = {name: path and str(path) for name, path in more.items()}
    said = "".join(f"\n\n{name.title()}: {path}" for name, path in files.items() if path)
    emit(result.to_json() | files if as_json else result.text + said)


def emit_study(study: "Study", as_json: bool, full: bool = False, rank: int = 1) -> None:
    emit(study.to_json(rank) if as_json else study.to_text(rank, full=full))


@contextlib.contextmanager
def progress_line() -> Iterator["Progress | None"]:
    """One line on a terminal, rewritten as the search goes. Elsewhere, nothing."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.text import Text

    began = time.monotonic()
    with Console(stderr=True).status(
        "reading; the first search also compiles the filter"
    ) as status:

        def update(count: int, law: "Law | None") -> None:
            best = "; ".join(law.text.splitlines()) if law else ""
            line = f"{time.monotonic() - began:.0f} s, {count} programs  {best}"
            status.update(Text(line, no_wrap=True, overflow="ellipsis"))

        yield update
