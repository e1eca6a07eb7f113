"""The `discover` command. It parses and prints; the Python API does the work."""

import atexit
import gc
import io
import os
import sys
from typing import NoReturn, cast

import typer

from discover.cli import auditing, experimenting, extending, reporting, searching  # noqa: F401
from discover.cli.common import app
from discover.grammar.errors import DiscoverError

_IMPORTED_OBJECTS, _YOUNG_OBJECTS = 1_000_000, 200_000
"""Before the first collection, and between two. By default they take a fifth of a short run."""


def main() -> None:
    gc.set_threshold(_IMPORTED_OBJECTS)
    gc.callbacks.append(lambda *_: gc.set_threshold(_YOUNG_OBJECTS))
    atexit.register(gc.freeze)  # the last collection would only free what the exit frees anyway
    for stream in (sys.stdout, sys.stderr):  # Windows gives a file or a pipe a legacy code page
        cast(io.TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        try:
            sys.exit(app(sys.argv[1:] or ["--help"], prog_name="discover", standalone_mode=False))
        finally:
            sys.stdout.flush()
    except DiscoverError as error:
        _refuse(str(error))
    except typer.TyperException as error:
        _refuse(error.format_message())
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exit flushes again
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has seen enough
            _refuse(f"{error.filename or 'cannot write the output'}: {error.strerror or error}")


def _refuse(message: str) -> NoReturn:
    print("discover:", " ".join(message.splitlines()), file=sys.stderr)
    sys.exit(2)
