"""Which of a file's sheets, members or groups are read. Those with the same columns are runs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from discover.reading.names import bare, folded
from discover.reading.side_by_side import split_header
from discover.reading.table import Table, listed


class Loaded(NamedTuple):
    tables: list[Table]
    notes: list[str]


def largest_alike(parts: Mapping[str, Loaded]) -> list[str]:
    """Of the parts that have the same columns, those with the most cells in all."""
    groups: dict[frozenset[str], list[str]] = {}
    for part, (tables, _) in parts.items():
        names = [name for name in tables[0].columns if not name.startswith("column ")]
        key = frozenset(folded(bare(split_header(name)[0])) for name in names or tables[0].columns)
        groups.setdefault(key, []).append(part)
    cells = {part: sum(len(t) * len(t.columns) for t in own.tables) for part, own in parts.items()}
    return max(groups.values(), key=lambda group: sum(map(cells.__getitem__, group)))


def as_runs(
    label: str, parts: Mapping[str, Loaded], word: str, among: Iterable[str] = ()
) -> Loaded:
    """`among` names all the parts, if some hold no table."""
    chosen = largest_alike(parts)
    notes = [note for part in chosen for note in parts[part].notes]
    if len(chosen) > 1:
        notes.append(f"{label}: {len(chosen)} {word} have the same columns and were read as runs")
    if others := [part for part in among or parts if part not in chosen]:
        notes.append(f"{label}: skipped {word} with other columns or no table: {listed(others)}")
    return Loaded([table for part in chosen for table in parts[part].tables], notes)
