"""Cells that a plain parser gets wrong: labels that look like gaps, and marks between thousands."""

import numpy as np
import pytest

from discover.reading import Columns, read

DRAWS = np.random.default_rng(0).integers(60, size=240)
DECAY = np.round(4000 * np.exp(-np.arange(60) / 20)).astype(int)


@pytest.mark.parametrize(
    "labels",
    [("Mild", "None", "Severe"), ("+", "-"), ("-", "."), ("+", "-", "0"), ("left", "none")],
)
def test_a_label_may_look_like_a_gap(write, labels):
    dataset = read([write(["s", *(labels[d % len(labels)] for d in DRAWS)])]).dataset
    assert (dataset.observed[0].labels, dataset.rows) == (labels, len(DRAWS))


@pytest.mark.parametrize("gap", ["-", "n/a", "NaN", "?"])
def test_a_gap_among_names_is_no_label(write, gap):
    cells = [gap if d == 7 else ("heads", "tails")[d % 2] for d in DRAWS]
    assert read([write(["side", *cells])]).dataset.observed[0].labels == ("heads", "tails")


@pytest.mark.parametrize("gap", ["-", "None"])
def test_among_numbers_they_are_gaps(write, gap):
    lines = [f"{i},{gap if i % 3 else n}" for i, n in enumerate(DECAY)]
    (run,) = read([write(["t,n", *lines])]).dataset.runs
    assert run.observed["n"][~np.isnan(run.observed["n"])].tolist() == DECAY[::3].tolist()


def test_signs_and_digits_name_preparations(write):
    lines = [f"{p},{m},{i + 3},{40 - j}" for i, p in enumerate("+-01") for j, m in enumerate("XYZ")]
    dataset = read([write(["prep,basis,up,down", *lines])]).dataset
    assert dataset.inputs[0].labels == ("+", "-", "0", "1")


@pytest.mark.parametrize("separator", ",;\t")
def test_a_table_may_hold_only_labels(write, separator):
    shots = [("ABCDE"[d % 5], "XYZ"[d % 3], ("up", "down")[d % 2]) for d in DRAWS]
    lines = map(separator.join, [("prep", "basis", "outcome"), *shots])
    dataset = read([write(lines)]).dataset
    assert (dataset.layout, dataset.runs[0].observed["counts"].sum()) == ("counts", len(DRAWS))


@pytest.mark.parametrize(("separator", "mark"), [";.", ";,", "\t.", "\t,", ",."])
@pytest.mark.parametrize("counts", [DECAY, DECAY[::-1], 1000 * DECAY + 1])
def test_the_values_show_a_mark_between_thousands(write, separator, mark, counts):
    lines = [f"{i}{separator}{f'{n:,}'.replace(',', mark)}" for i, n in enumerate(counts)]
    (run,) = read([write([f"t{separator}n", *lines])]).dataset.runs
    assert run.observed["n"].tolist() == counts.tolist()


@pytest.mark.parametrize("form", ["{:.3f}", "{:g}"])
def test_decimals_that_leap_stay_decimals(write, form):
    values = np.where(np.arange(60) % 9, 1 + DECAY / 1000, 986)
    lines = [f"{i};{form.format(x)}" for i, x in enumerate(values)]
    (run,) = read([write(["t;x", *lines])], Columns(observe=("x",))).dataset.runs
    assert run.observed["x"] == pytest.approx(values)
