"""Excel workbooks. Sheets with the same columns are runs."""

import warnings
from pathlib import Path

import pandas as pd

from discover.reading.cells import as_text, decimal_mark
from discover.reading.formats.body import build_table
from discover.reading.formats.layout import HEAD_ROWS, Row, find_layout, no_table
from discover.reading.names import folded
from discover.reading.side_by_side import split_header
from discover.reading.table import Origin, Table, check_size, listed, quoted


def load_sheets(path: Path) -> dict[str, pd.DataFrame]:
    # openpyxl warns of styles and extensions that it drops, which hold no measurements.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, keep_default_na=False, na_values=[""]
        )


def sheet_tables(label: str, sheets: dict[str, pd.DataFrame]) -> tuple[list[Table], list[str]]:
    groups: dict[frozenset[str], dict[str, tuple[Table, list[str]]]] = {}
    grid: list[Row] = []
    for sheet, frame in sheets.items():
        origin = Origin(f"{label}, sheet {quoted(sheet)}" if len(sheets) > 1 else label)
        check_size(origin.label, *frame.shape)
        grid = [
            Row(number, tuple("" if pd.isna(cell) else as_text(cell) for cell in cells))
            for number, cells in enumerate(frame.head(HEAD_ROWS).to_numpy(), 1)
        ]
        if layout := find_layout(grid, origin):
            body = frame.set_axis(range(1, len(frame) + 1)).loc[layout.first_row :]
            # Only numbers stored as text have a decimal mark.
            typed = (c for c in body.head(HEAD_ROWS).to_numpy().flat if isinstance(c, str))
            table, notes = build_table(body.infer_objects(), layout, origin, decimal_mark(typed))
            named = [name for name in table.columns if not name.startswith("column ")]
            key = frozenset(folded(split_header(name)[0]) for name in named or table.columns)
            notes.insert(0, f"{origin.label}: {layout.description}")
            groups.setdefault(key, {})[sheet] = table, notes
    if not groups:
        raise no_table(label, grid)
    chosen = max(groups.values(), key=lambda group: sum(len(t) for t, _ in group.values()))
    notes = [note for _, sheet_notes in chosen.values() for note in sheet_notes]
    if len(chosen) > 1:
        notes.append(f"{label}: {len(chosen)} sheets have the same columns and were read as runs")
    if others := [sheet for sheet in sheets if sheet not in chosen]:
        notes.append(f"{label}: skipped sheets with other columns or no table: {listed(others)}")
    return [table for table, _ in chosen.values()], notes
