"""The cells of a workbook's visible sheets."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta
from operator import itemgetter
from typing import IO, Any

import pandas as pd

from discover.reading.formats.files import File, check_unpacked
from discover.reading.table import check_size

_XLSX = b"PK"
SIGNATURES = (_XLSX, b"\xd0\xcf\x11\xe0", b"\x09\x00", b"\x09\x02", b"\x09\x04", b"\x09\x08")
"""How the files of each version of Excel begin."""


@dataclass(frozen=True, eq=False)
class Sheet:
    cells: pd.DataFrame
    unstored: Counter[int] = field(default_factory=Counter)
    """For each column, how many of its formulas were saved without a value."""


def load_sheets(file: File, stream: IO[bytes]) -> dict[str, Sheet | None]:
    """Each sheet's cells by its name. None for a hidden sheet."""
    modern = stream.read(2) == _XLSX
    stream.seek(0)
    if modern and file.suffix in (".ods", ".xlsb"):
        check_unpacked(file, stream)
        return _calamine(stream)
    # openpyxl warns of styles and extensions that it drops, which hold no measurements.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return _xlsx(file, stream) if modern else _xls(stream)


def _xls(stream: IO[bytes]) -> dict[str, Sheet | None]:
    with pd.ExcelFile(stream, engine="xlrd") as file:
        book: Any = file.book
        return _sheets(file, {sheet.name: not sheet.visibility for sheet in book.sheets()})


def _calamine(stream: IO[bytes]) -> dict[str, Sheet | None]:
    from python_calamine import SheetVisibleEnum

    with pd.ExcelFile(stream, engine="calamine") as file:
        book: Any = file.book
        shown = {s.name: s.visible == SheetVisibleEnum.Visible for s in book.sheets_metadata}
        return _sheets(file, shown)


def _sheets(file: pd.ExcelFile, shown: dict[str, bool]) -> dict[str, Sheet | None]:
    frames = pd.read_excel(
        file, sheet_name=None, header=None, dtype=object, keep_default_na=False, na_values=[""]
    )
    return {name: Sheet(frames[name]) if shown[name] else None for name in frames}


def _xlsx(file: File, stream: IO[bytes]) -> dict[str, Sheet | None]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    check_unpacked(file, stream)
    book = load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    book._date_formats = set()  # or it rounds every stamp to the millisecond
    sheets: dict[str, Sheet | None] = {}
    for sheet in book.worksheets:
        sheets[sheet.title] = None
        if sheet.sheet_state == "visible":
            cells, doubtful = _values(sheet, file.label)
            sheets[sheet.title] = Sheet(cells, _formulas_among(doubtful, stream, sheet.title))
    return sheets


def _values(sheet: Any, label: str) -> tuple[pd.DataFrame, set[tuple[int, int]]]:
    """The cells, and the row and column of those that may be formulas with no stored value."""
    sheet.reset_dimensions()  # many programs state them wrongly
    rows: list[list[Any]] = []
    doubtful, width = set(), 0
    dated: dict[str, bool] = {}
    for number, cells in filter(itemgetter(1), enumerate(sheet.iter_rows())):  # millions are bare
        row = [cell.value for cell in cells]
        for place, cell in enumerate(cells):
            if cell.data_type != "n" or (form := cell.number_format) is None:
                continue
            if row[place] is None:
                doubtful.add((number, place))
            elif dated[form] if form in dated else dated.setdefault(form, cell.is_date):
                row[place] = _stamp(row[place], sheet.parent.epoch)
        while row and row[-1] in (None, ""):
            row.pop()
        if row:
            width = max(width, len(row))
            check_size(label, number + 1, width)
            rows += [[]] * (number - len(rows))
            rows.append([None if value == "" else value for value in row])
    frame = pd.DataFrame([row + [None] * (width - len(row)) for row in rows], dtype=object)
    # XlsxWriter stores 0 for every formula.
    for place, (_, column) in enumerate(frame.items()):
        zeros = column.index[column == 0]
        if 2 * len(zeros) > len(column) and column.nunique() <= 4:
            doubtful |= {(row, place) for row in zeros}
    return frame, doubtful


def _stamp(days: float, epoch: Any) -> Any:
    """A date, or a time since midnight or the start. Excel's 15 digits resolve 10 µs."""
    span = timedelta(microseconds=10 * round(days * 8.64e9)) if abs(days) < 2e6 else None
    if span is None or days < 0:
        return days
    if days > 60:
        return epoch + span
    minutes, seconds = divmod(span.total_seconds(), 60)
    return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:08.5f}"


def _formulas_among(places: set[tuple[int, int]], stream: IO[bytes], title: str) -> Counter[int]:
    if not places:
        return Counter()
    from openpyxl import load_workbook

    sheet = load_workbook(stream, read_only=True, keep_links=False)[title]
    sheet.reset_dimensions()
    return Counter(
        place
        for row, cells in enumerate(sheet.iter_rows(max_row=max(places)[0] + 1))
        for place, cell in enumerate(cells)
        if cell.data_type == "f" and (row, place) in places
    )
