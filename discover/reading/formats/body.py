"""The cells under a header, as a table."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from discover.reading.cells import MISSING, as_text, cell_kind, to_column
from discover.reading.formats.layout import Heading
from discover.reading.names import distinct_names
from discover.reading.table import Origin, Table, numbered, quoted

_FOOTER_ROWS = 20
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)


def build_table(
    body: pd.DataFrame,
    layout: Heading,
    origin: Origin,
    decimal: str | None,
    faults: Mapping[int, str] | None = None,
) -> tuple[Table, list[str]]:
    """The table whose cells are `body`, which is indexed by row number.

    `faults` says, by their place, what is wrong with columns that are not to be trusted.
    """
    notes = []
    if words := _word_rows(body):
        notes.append(
            f"{origin.label}: skipped {numbered(origin.row_word, words)}, "
            "with words in place of numbers"
        )
        body = body.drop(index=words)
    headers = [*layout.names, *[""] * body.shape[1]]
    width = max(body.shape[1], len(layout.names))
    body = body.reindex(columns=range(width))
    kept = [place for place in range(width) if headers[place] or body[place].notna().any()]
    names = distinct_names([headers[place] or f"column {place + 1}" for place in kept])
    columns = {
        name: to_column(body[place], name, origin, decimal)
        for name, place in zip(names, kept, strict=True)
    }
    for name, place in zip(names, kept, strict=True):
        if faults and place in faults:
            problem = f"{origin.label}: {quoted(name)} {faults[place]}"
            columns[name] = replace(columns[name], problem=problem)
    return Table.of(origin, columns, body.index.to_numpy(dtype=np.int64)), notes


def _word_rows(body: pd.DataFrame) -> list[int]:
    """Rows that are no measurement: a repeated header or a remark, and totals at the end."""
    probe = body.iloc[:: len(body) // 200 + 1]
    mixed, plain = [], []
    for place, dtype in enumerate(body.dtypes):
        kinds = Counter(cell_kind(as_text(cell)) for cell in probe[place])
        if dtype.kind != "O":
            plain.append(place)
        elif kinds["value"] > kinds["text"]:
            mixed.append(place)
    found = set()
    # In a lone column a word stands where a measurement should, so it is reported instead.
    if mixed and body.shape[1] > 1:
        wordy = body.loc[body[plain].isna().all(axis=1), mixed].dropna(how="all")
        for number, cells in zip(wordy.index, wordy.to_numpy(), strict=True):
            if any(isinstance(cell, float) and not np.isnan(cell) for cell in cells):
                continue
            texts = [as_text(cell) for cell in cells]
            if all(cell_kind(text) != "value" for text in texts) and set(texts) - MISSING:
                found.add(int(number))
    tail = body.tail(5 * _FOOTER_ROWS).dropna(how="all").tail(_FOOTER_ROWS)
    for number, cells in zip(tail.index[::-1], tail.to_numpy()[::-1], strict=True):
        texts = [as_text(cell) for cell in cells]
        place = next((i for i, text in enumerate(texts) if text not in MISSING), 0)
        labelled = [place] == mixed[:1] and not re.search(r"\d", texts[place])
        if _TOTAL.fullmatch(texts[place]):  # under a column of labels, where it is no other's
            labelled |= body.shape[1] > 1 and (body[place] == cells[place]).sum() == 1
        if number not in found and not (labelled and cell_kind(texts[place]) == "text"):
            break
        found.add(int(number))
    return sorted(found)
