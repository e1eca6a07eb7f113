"""A workbook's sheets as tables. Sheets with the same columns are runs."""

from collections.abc import Mapping

import pandas as pd

from discover.grammar.errors import DiscoverError
from discover.reading.cells import as_text, decimal_mark
from discover.reading.formats.body import build_table, table_across
from discover.reading.formats.layout import HEAD_ROWS, Row, find_layout, no_table, settings_above
from discover.reading.formats.parts import Loaded, as_runs
from discover.reading.formats.sheets import Sheet
from discover.reading.table import MIN_ROWS, Origin, check_size, listed, quoted
from discover.reading.times.stated import with_stated_time

_UNSTORED = (
    "has formulas that were saved without their values; open it in a spreadsheet and save it again"
)


def sheet_tables(label: str, sheets: Mapping[str, Sheet | None]) -> Loaded:
    visible = {name: sheet for name, sheet in sheets.items() if sheet}
    parts: dict[str, Loaded] = {}
    grid: list[Row] = []
    for name, sheet in visible.items():
        origin = Origin(f"{label}, sheet {quoted(name)}" if len(sheets) > 1 else label)
        check_size(origin.label, *sheet.cells.shape)
        grid = [
            Row(number, tuple("" if pd.isna(cell) else as_text(cell) for cell in cells))
            for number, cells in enumerate(sheet.cells.head(HEAD_ROWS).to_numpy(), 1)
        ]
        if loaded := _sheet_table(sheet, grid, origin):
            parts[name] = loaded
    read = max((int(part.tables[0].filled().sum()) for part in parts.values()), default=0)
    for name, sheet in visible.items():
        if max(sheet.unstored.values(), default=0) > read * (1 + (read >= MIN_ROWS)):
            raise DiscoverError(f"{label}, sheet {quoted(name)} {_UNSTORED}")
    hidden = [name for name in sheets if name not in visible]
    if not parts and hidden:
        raise DiscoverError(f"{label} shows no table; unhide the sheet to read: {listed(hidden)}")
    if not parts:
        raise no_table(label, grid)
    tables, notes = as_runs(label, parts, "sheets", among=visible)
    if hidden:
        notes.append(f"{label}: skipped hidden sheets: {listed(hidden)}")
    return Loaded(tables, notes)


def _sheet_table(sheet: Sheet, grid: list[Row], origin: Origin) -> Loaded | None:
    if across := table_across(grid, origin):
        return Loaded([across[0]], across[1])
    if (layout := find_layout(grid, origin)) is None:
        return None
    body = sheet.cells.set_axis(range(1, len(sheet.cells) + 1)).loc[layout.first_row :]
    # Only numbers stored as text have a decimal mark.
    typed = (as_text(c) for c in body.head(HEAD_ROWS).to_numpy().flat if isinstance(c, str))
    # A few such formulas are totals.
    unstored = {place: _UNSTORED for place, count in sheet.unstored.items() if count > 3}
    table, notes = build_table(body.infer_objects(), layout, origin, decimal_mark(typed), unstored)
    if count := sheet.unstored.total():
        notes.append(f"{origin.label}: {count} formulas have no stored value, and were not read")
    table, said = with_stated_time(table, settings_above(grid, layout.first_row))
    return Loaded([table], [f"{origin.label}: {layout.description}", *notes, *said])
