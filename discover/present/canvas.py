"""Matplotlib figures as images inside a page. Matplotlib loads only when one is drawn."""

import base64
import contextlib
import io
import os
import textwrap
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from discover.grammar.errors import DiscoverError
from discover.present.printing import new_file, one_line

if TYPE_CHECKING:
    from matplotlib.figure import Figure

INK, DATA, FAINT = "#23303f", "#4b5866", "#9aa5b1"
LAW, OPENED, BAD = "#1a7ae0", "#d9730d", "#c0362c"
SERIES = ("#d9730d", "#1b8a5a", "#8250b5", "#b5893a", "#c2458b", "#1499ad")
WIDE, NARROW = 9.0, 4.2
"""Inches, at which labels come out near the size of the page's small print."""
_MOST_VECTOR_POINTS = 1500
_STYLE = {
    "svg.fonttype": "none",  # the browser's fonts cover scripts that matplotlib's do not
    "svg.hashsalt": "discover",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica Neue", "Arial"],
    "axes.titlesize": 9, "axes.titlelocation": "left",
    "axes.spines.top": False, "axes.spines.right": False,
    "axes.edgecolor": FAINT, "axes.xmargin": 0.01, "axes.formatter.limits": (-4, 5),
    "text.color": INK, "axes.labelcolor": INK,
    "xtick.color": FAINT, "ytick.color": FAINT, "xtick.labelcolor": INK, "ytick.labelcolor": INK,
    "legend.frameon": False, "legend.fontsize": 8.5, "lines.linewidth": 1.2,
    "figure.constrained_layout.use": True,
}  # fmt: skip


@dataclass(frozen=True)
class Picture:
    """A figure as data URIs. As images, their styles and ids cannot reach the page around them."""

    figure: "Figure"
    widens: bool = False

    @cached_property
    def narrow(self) -> str:
        return self._source(NARROW)

    @cached_property
    def wide(self) -> str | None:
        return self._source(WIDE) if self.widens else None

    def _source(self, width: float) -> str:
        with drawing():
            _lay_out(self.figure, width).savefig(
                buffer := io.BytesIO(), format="svg", dpi=170,
                metadata={"Date": None, "Creator": None},
            )  # fmt: skip
        return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@contextlib.contextmanager
def drawing() -> Iterator[None]:
    """The page's style, whatever the user's own settings, which it leaves as they were."""
    import matplotlib.style

    with (
        matplotlib.style.context(["default", _STYLE]),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def sheet(height: float) -> "Figure":
    from matplotlib.figure import Figure

    return Figure(figsize=(NARROW, height))


def panels(rows: int, columns: int, height: float = 1.9) -> tuple["Figure", Any]:
    figure = sheet(0.4 + height * rows)
    return figure, figure.subplots(rows, columns, squeeze=False, sharex="row", sharey="row")


def grid(*heights: float) -> tuple["Figure", list[Any]]:
    """Axes one above another, with these heights in inches."""
    figure = sheet(0.5 + sum(heights))
    return figure, list(figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0])


def label(text: str, width: int = 26) -> str:
    """A column's header may be long, or hold characters that XML forbids."""
    return textwrap.fill(one_line(text), width, max_lines=2, placeholder="…")


def picture(figure: "Figure", *, wide: bool = False) -> Picture:
    """A `wide` figure is laid out twice, so that its text stays legible on a phone."""
    return Picture(figure, wide)


def _lay_out(figure: "Figure", width: float) -> "Figure":
    figure.set_figwidth(width)
    for axes in figure.axes:
        if axes.get_xscale() == "linear":
            axes.locator_params("x", nbins=round(1.3 * width))
        if sum(np.size(line.get_xdata()) for line in axes.lines) > _MOST_VECTOR_POINTS:
            axes.set_rasterization_zorder(2.4)  # above the data, below the spines and the text
    return figure


def finished(
    figure: "Figure", out: str | os.PathLike[str] | None = None, width: float = WIDE
) -> "Figure":
    """The figure for the user's own hands, written to the new file `out` if that is given."""

    def written(kind: str) -> bytes:
        with drawing():
            figure.savefig(buffer := io.BytesIO(), format=kind, dpi=130)
        return buffer.getvalue()

    # A notebook shows a figure that pyplot does not manage only through this.
    vars(_lay_out(figure, width))["_repr_png_"] = partial(written, "png")
    if out is not None:
        if (kind := Path(out).suffix.lower()) not in (".png", ".svg", ".pdf"):
            raise DiscoverError(f"a plot's name must end in .png, .svg or .pdf, not {out}")
        image = written(kind[1:])
        with new_file(out, binary=True) as file:
            file.write(image)
    return figure
