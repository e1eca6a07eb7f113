"""Runs that stand side by side, as Capstone and Logger Pro export them."""

import re
from collections import Counter
from dataclasses import replace

from discover.reading.table import Column, Table

_TAG = r"(?:run|trial|data set|rep|replicate|subject|patient)[ _]*#?\s*(?P<number>\d+)"
_FORMS = [
    re.compile(rf"(?P<name>.+?)[ _]+{_TAG}(?P<unit>\s*[(\[].*[)\]])?", re.IGNORECASE),
    re.compile(rf"(?P<name>.+?)\s*\({_TAG}\)(?P<unit>)", re.IGNORECASE),
    re.compile(rf"{_TAG}(?::\s*|\s+)(?P<name>[^\s(\[].*)(?P<unit>)", re.IGNORECASE),
    re.compile(rf"(?P<name>){_TAG}(?P<unit>\s*[(\[].*[)\]])?", re.IGNORECASE),
]


def split_header(header: str) -> tuple[str, int | None]:
    """'Angle (rad) Run #3' gives ('Angle (rad)', 3)."""
    for form in _FORMS:
        if match := form.fullmatch(header.strip()):
            return (match["name"] or "value") + (match["unit"] or ""), int(match["number"])
    return header, None


def split_side_by_side(table: Table) -> list[Table]:
    """One table for each run. A column without a run number, such as one time, serves them all."""
    split = {header: split_header(header) for header in table.columns}
    numbers = list(dict.fromkeys(number for _, number in split.values() if number is not None))
    shared = {name for name, number in split.values() if number is None}
    tagged = Counter(pair for pair in split.values() if pair[1] is not None)
    if not numbers or any(name in shared or count > 1 for (name, _), count in tagged.items()):
        return [table]
    origin = table.origins[0]
    runs = []
    for wanted in numbers:
        columns: dict[str, Column] = {
            name: table.columns[header]
            for header, (name, number) in split.items()
            if number in (wanted, None)
        }
        own = replace(origin, label=f"{origin.label}, run {wanted}", run_number=wanted)
        runs.append(Table.of(own, columns, table.rows))
    return runs
