"""A study as one offline page."""

import os
from pathlib import Path

from discover.grammar.errors import DiscoverError
from discover.report.page import page
from discover.result import Result

_SIGNATURE = b'<!DOCTYPE html>\n<html lang="en" data-generator="discover report">'


def write_report(result: Result, out: str | os.PathLike[str] | None = None) -> Path:
    """Write the page to `out`, by default beside the study. Only an earlier report is replaced."""
    beside = result.path.with_suffix(".html") if result.path else Path("report.html")
    path = Path(out) if out is not None else beside
    try:
        _check_replaceable(path)
        html = page(result, "document.html.j2")
        target = path.resolve()
        draft = target.with_name(f".report.{os.getpid()}.part")
        try:
            draft.write_bytes(html.encode(errors="replace"))
            _check_replaceable(path)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise DiscoverError(f"cannot write the report {path}: {error.strerror}") from error
    return path


def notebook_html(result: Result) -> str:
    """The page as a fragment, whose styles apply to nothing outside it."""
    return page(result, "report.html.j2")


def _check_replaceable(path: Path) -> None:
    if not path.parent.is_dir():
        raise DiscoverError(f"there is no folder {path.parent} to hold the report")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_SIGNATURE)) == _SIGNATURE:
                return
    if os.path.lexists(path):
        raise DiscoverError(f"{path} exists and is not an earlier report; choose another --out")
