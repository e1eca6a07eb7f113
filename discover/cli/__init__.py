"""The `discover` command. It parses and prints; the Python API does the work."""

import os
import sys

import typer

from discover.cli import auditing, experimenting, extending, reporting, searching  # noqa: F401
from discover.cli.common import app
from discover.grammar.errors import DiscoverError


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="discover", standalone_mode=False))
    except (DiscoverError, typer.TyperException) as error:
        message = str(error) if isinstance(error, DiscoverError) else error.format_message()
        print("discover:", " ".join(message.splitlines()), file=sys.stderr)
        sys.exit(2)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
