"""The built-in layouts. Each entry has its `Domain` in the file of that name in `domains/`.

Readers are apart from their domains because all are tried before the layout is known.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from discover.columns import Columns
from discover.evaluators.dataset import Dataset, Floats
from discover.reading.gathering import Gathered
from discover.reading.layouts.axes import Arrays
from discover.reading.layouts.counts import outcome_table
from discover.reading.layouts.detections import detection_table
from discover.reading.layouts.grids import field_table
from discover.reading.layouts.plain import plain_table
from discover.reading.layouts.scales import scale_table
from discover.reading.layouts.shaped import read_shaped
from discover.reading.layouts.special import account, groups_of
from discover.reading.layouts.symbols import symbol_table
from discover.reading.layouts.words import word_table
from discover.reading.options import Roles
from discover.reading.records import Reading
from discover.reading.table import Table

Recogniser = Callable[[Table, Roles, Columns], Reading | None]


@dataclass(frozen=True)
class Reader:
    """The stages at which a layout may claim the data. What none claims is a time series."""

    needs: str = ""
    """For a user who named the layout in vain."""
    arrays: Callable[[Sequence[tuple[str, Arrays]], Columns], Reading | None] | None = None
    long: Callable[[Gathered, Columns], Reading | None] | None = None
    """Of the table before it is pivoted."""
    raw: Recogniser | None = None
    """Before sentinels become gaps, for values that may be far apart."""
    table: Recogniser | None = None
    turn: int = 0
    """Within a stage, the lowest is asked first."""


READERS: Mapping[str, Reader] = {
    "series": Reader(),
    "scale": Reader("a column of scales, which --scale may name", table=scale_table, turn=2),
    "table": Reader("a target, which --target names", table=plain_table),
    "fields": Reader(
        "a time, and values on sites, modes or objects; --positions places a column a sensor",
        arrays=read_shaped, long=field_table,
    ),
    "detections": Reader(
        "a time column, which --time may name, and columns of coordinates",
        table=detection_table, turn=3,
    ),
    "images": Reader(
        "a stack of images in an array file, with 'ra', 'dec' and 'zoom'", arrays=read_shaped
    ),
    "symbols": Reader(
        "one column of symbols, which --symbols may name", table=symbol_table, turn=1
    ),
    "counts": Reader(
        "columns for the preparation, the measurement and the outcomes", raw=outcome_table
    ),
    "words": Reader(
        "a column of words, and columns such as 'x_before' and 'x_after'", table=word_table
    ),
}  # fmt: skip


def plugged_in(layout: str, read: Callable[[Mapping[str, Floats]], Dataset]) -> Reader:
    """A reader from a plug-in's function. It takes data only if its layout was named."""

    def recognise(table: Table, choice: Roles, columns: Columns) -> Reading | None:
        if columns.layout != layout:
            return None
        files = (table.take(rows).columns for rows in groups_of(table.parts))
        parts = [read({name: column.values for name, column in own.items()}) for own in files]
        data = replace(parts[0], runs=tuple(r for part in parts for r in part.runs), layout=layout)
        roles: dict[str | None, str] = {data.time.name: "time"} if data.time else {}
        for role, own in (
            ("observed", data.observed),
            ("input", data.inputs),
            ("context", data.context),
        ):
            roles |= {channel.name: role for channel in own}
        return account(table, data, roles, f"read as {layout}, by a plug-in", columns)

    return Reader("files with the same columns", raw=recognise)
