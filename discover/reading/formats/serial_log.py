"""What a program printed to a serial monitor: `t=0.5 s, T=70.1 C`, or `12:01:00.500 -> 1,2`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import pandas as pd

from discover.reading.cells import as_text, cell_kind
from discover.reading.formats.body import build_table
from discover.reading.formats.layout import Heading
from discover.reading.names import UNIT, split_unit
from discover.reading.table import Origin, Table, check_size, numbered

_CLOCK = "clock time"
_STAMP = r"(?:\d{4}-\d\d-\d\d[ T])?\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_STAMPED = re.compile(rf"\s*\[?({_STAMP})\]?\s*(?:->|[>,;|:-](?=\s|[^\W\d]))?\s*")
_ARROW = re.compile(rf"({_STAMP}) -> ")
_ENCLOSED = re.compile(r"(?:\[(.*)\]|\((.*)\)|b'(.*?)(?:\\r)?(?:\\n)?'),?\s*")
_PAIR = re.compile(
    r"(?P<name>[^\W\d][\w .()\[\]/°%-]{0,40}?)\s*[:=]\s*"
    r"(?P<value>[-+]?(?:\d+(?:[.,]\d+)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|-?inf|ovf))"
    rf"(?:\s?(?P<unit>{UNIT}|[*º]?[CF])(?![\w/]|\s*[:=]))?"
)
_MOSTLY = 0.8


def _sample(head: Sequence[str]) -> list[str]:
    """The last lines with a digit. The first are whatever the program says as it starts."""
    numeric = [line[:10_000] for line in head if re.search(r"\d", line)]
    return numeric[len(numeric) // 2 :][-50:]


def _mostly(found: Sequence[object]) -> bool:
    return sum(map(bool, found)) > _MOSTLY * len(found)


def _pairs(line: str) -> dict[str, str]:
    """By header. Empty unless every number of the line has a name."""
    stamp = _STAMPED.match(line)
    rest, found = line[stamp.end() :] if stamp else line, {}
    for pair in _PAIR.finditer(rest):
        name, unit = as_text(pair["name"]), (pair["unit"] or "").lstrip("*º")
        found[f"{name} ({unit})" if unit and not split_unit(name)[1] else name] = pair["value"]
    if not found or re.search(r"\d", _PAIR.sub("", rest)):
        return {}
    return found if not stamp else {_CLOCK: stamp[1]} | found


def is_labelled(head: Sequence[str]) -> bool:
    """Whether the numbers each follow a name, and those names recur."""
    pairs = [_pairs(line) for line in _sample(head)]
    counts = Counter(name for each in pairs for name in each.keys() - {_CLOCK})
    return _mostly(pairs) and _mostly([counts[name] > 1 for name in counts.elements()])


def labelled_table(lines: Iterable[str], origin: Origin) -> tuple[Table, list[str]]:
    """A row ends where a name comes again, so it may span several lines."""
    rows: dict[int, dict[str, str]] = {}
    skipped, row = [], dict[str, str]()
    for number, line in enumerate(lines, 1):
        if not (pairs := _pairs(line[:10_000])):
            skipped += [number] * (not line.isspace())
            continue
        if not row or (pairs.keys() - {_CLOCK}) & row.keys():
            row = rows[number] = {}
            check_size(origin.label, len(rows), len(pairs))
        row |= pairs | row
    counts = Counter(name for row in rows.values() for name in row)
    names = [name for name, count in counts.items() if count > 1]
    check_size(origin.label, len(rows), len(names))
    body = pd.DataFrame([[row.get(name) for name in names] for row in rows.values()], [*rows])
    table, notes = build_table(body.astype(object), Heading(tuple(names), 1, ""), origin, None)
    if skipped:
        notes.append(f"{origin.label}: skipped {numbered('line', skipped)}, with no named number")
    return table, [f"{origin.label}: a column for each name that stands before a number", *notes]


def unwrapped(head: Sequence[str], lines: Iterable[str]) -> Iterator[str]:
    """The lines without brackets around each, and with a monitor's time as the first cell."""
    sample = _sample(head)
    if _mostly([_ENCLOSED.fullmatch(line) for line in sample]):
        for line in lines:
            inside = _ENCLOSED.fullmatch(line)
            yield "".join(filter(None, inside.groups())) + "\n" if inside else line
    elif _mostly([_ARROW.match(line) for line in sample]):
        mark = next((mark for mark in "\t;," if _mostly([mark in line for line in sample])), " ")
        for line in lines:
            rest = line[stamp.end() :] if (stamp := _ARROW.match(line)) else line
            if stamp and any(cell_kind(cell.strip()) == "value" for cell in rest.split(mark)):
                yield f"{stamp[1]}{mark}{rest}"
            else:
                yield f'"{_CLOCK}"{mark}{rest}' if rest.strip() else "\n"
    else:
        yield from lines
