"""Sequences, tables of counts and words of controls, as people save them."""

import itertools

import numpy as np
import pandas as pd
import pytest

import discover
from discover import DiscoverError

COIN = np.random.default_rng(0).integers(2, size=200)
CELLS = [(p, m, 7 + 3 * i, 60 - i) for i, (p, m) in enumerate(itertools.product("HVDA", "XYZW"))]
SPELLINGS = {
    "commas": lambda text: text,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "empty lines": lambda text: text.replace("\n", "\n\n", 3) + "\n\n",
    "empty cells": lambda text: text + ("," * text.partition("\n")[0].count(",") + "\n") * 2,
    "capitals": lambda text: text.partition("\n")[0].upper() + "\n" + text.partition("\n")[2],
}
saved_as = pytest.mark.parametrize("spelling", SPELLINGS.values(), ids=SPELLINGS)


@pytest.fixture
def read(tmp_path):
    def read(header, rows, spelling=str, **options):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (path := tmp_path / "data.csv").write_bytes(spelling("\n".join(lines) + "\n").encode())
        return discover.peek(path, **options).dataset

    return read


def only(columns):
    (values,) = columns.values()
    return values


def tally(data):
    names = [channel.labels for channel in data.inputs]
    rows = zip(*data.runs[0].inputs.values(), data.runs[0].observed["counts"], strict=True)
    return sorted((names[0][int(p)], names[1][int(m)], *counts) for p, m, counts in rows)


def trials(*words):
    return [(word, i, 2 * i + 0.5) for i, word in enumerate(words * 12)]


def spelt(data):
    rows, controls = next(iter(data.runs[0].inputs.values())), data.inputs[0].labels
    return [[controls[int(c)] for c in row if c >= 0] for row in rows]


@saved_as
def test_a_sequence(read, spelling):
    data = read("step,side", enumerate(np.take(["heads", "tails"], COIN)), spelling)
    assert (data.layout, data.observed[0].labels) == ("symbols", ("heads", "tails"))
    assert only(data.runs[0].observed).tolist() == COIN.tolist()


def test_case_parts_letters_and_not_names(read):
    names = read("side", [["tails"], ["heads"], ["Heads"], ["heads"]] * 10)
    assert names.observed[0].labels == ("heads", "tails")
    assert only(names.runs[0].observed)[:4].tolist() == [1, 0, 0, 0]
    assert read("allele", [["A"], ["a"]] * 10).observed[0].labels == ("A", "a")


def test_a_slow_count_is_a_series_unless_it_is_named(read):
    rows = list(enumerate(np.repeat([0, 1, 2, 3, 2, 1], 30)))
    assert read("t,n", rows).layout == "series"
    assert read("t,n", rows, symbols="n").layout == "symbols"


@pytest.mark.parametrize("kinds", [1, 33])
def test_too_few_or_too_many_symbols(read, kinds):
    with pytest.raises(DiscoverError, match=f"2 to 32 different symbols.* has {kinds}"):
        read("s", [[f"s{i % kinds}"] for i in range(200)], symbols="s")


@saved_as
def test_a_column_for_each_outcome(read, spelling):
    assert tally(read("preparation,measurement,up,down", CELLS, spelling)) == sorted(CELLS)


LONG = [(p, m, o, n) for p, m, *counts in CELLS for o, n in enumerate(counts)]
SHOTS = [row[:3] for row in LONG for _ in range(row[3])]


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("prep,basis,outcome,count", LONG),
        ("prep,basis,outcome,shots", LONG),
        ("prep,basis,result", SHOTS),
        ("shot,prep,basis,result", [(i, *row) for i, row in enumerate(SHOTS)]),
        ("id,prep,setting,up,down", [(i, *row) for i, row in enumerate(CELLS)]),
        ("prep,setting,up,down,total", [(*row, row[2] + row[3]) for row in CELLS]),
        ("prep,setting,clicks,shots", [(*row[:3], row[2] + row[3]) for row in CELLS]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_layouts_of_the_same_counts(read, header, rows):
    assert tally(read(header, rows)) == sorted(CELLS)


@pytest.mark.parametrize(
    ("header", "last", "message"),
    [
        ("prep,meas,up,down", ("H", "X", -1, 4), "18: 'up' needs a whole number"),
        ("prep,meas,up,down", ("H", "X", 0.5, 4), "18: 'up' needs a whole number"),
        ("prep,meas,up,down", ("H", "X", "", 4), "18: 'up' needs a whole number"),
        ("prep,meas,up,down", ("", "X", 1, 4), "18: 'prep' needs a label"),
        ("prep,meas,up,shots", ("H", "X", 90, 4), "18: 'up' exceeds 'shots'"),
    ],
)
def test_a_bad_count_is_named_by_its_row(read, header, last, message):
    with pytest.raises(DiscoverError, match=message):
        read(header, [*CELLS, last])


def test_a_table_that_is_too_large_or_has_one_outcome(read):
    with pytest.raises(DiscoverError, match="70 × 1 × 2"):
        read("prep,meas,up,down", [(f"p{i}", "X", i % 7, i % 5) for i in range(70)])
    with pytest.raises(DiscoverError, match="a column of counts for each outcome"):
        read("prep,meas,up", [row[:3] for row in CELLS])


@saved_as
def test_words(read, spelling):
    data = read("word,x_before,x_after", trials("pan roll", "roll"), spelling)
    assert spelt(data) == [["pan", "roll"], ["roll"]] * 12
    assert only(data.runs[0].observed)[1] == 2.5


@pytest.mark.parametrize("word", ["pan>roll", "pan -> roll", '"pan, roll"', "pan|roll", "Pan+ROLL"])
def test_separators_and_case_in_a_word(read, word):
    data = read("action,Before flux,after Flux", trials("pan", "roll", word))
    assert spelt(data)[2] == ["pan", "roll"]


@pytest.mark.parametrize(
    ("words", "controls"),
    [(("A", "BA", "ABB"), "A B"), (("a", "ba", "abb"), "a b"), (("PAN", "ROLL"), "PAN ROLL")],
)
def test_letters_need_no_separator(read, words, controls):
    assert read("word,x_before,x_after", trials(*words)).inputs[0].labels == tuple(controls.split())


@pytest.mark.parametrize("footer", [("Total", 276, 564), ("Mean:", 11.5, 23.5), ("the end",)])
def test_a_footer_is_no_trial(read, footer):
    data = read("word,x_before,x_after", [*trials("pan", "pan roll"), footer])
    assert spelt(data) == [["pan"], ["pan", "roll"]] * 12
    assert data.inputs[0].labels == ("pan", "roll")


def test_a_control_may_be_called_sum(read):
    assert spelt(read("word,x_before,x_after", trials("pan", "sum"))) == [["pan"], ["sum"]] * 12


def test_totals_under_counts_are_no_preparation(read):
    data = read("preparation,measurement,up,down", [*CELLS, ("Total", "", 472, 840)])
    assert tally(data) == sorted(CELLS)


@pytest.mark.parametrize(("name", "cells"), [("Notes", ["ok", "redo"]), ("rig", ["left", "left"])])
def test_remarks_beside_a_sequence_are_set_aside(read, name, cells):
    data = read(f"side,{name}", zip(COIN, itertools.cycle(cells)))
    assert only(data.runs[0].observed).tolist() == COIN.tolist()


def test_too_many_controls(read):
    with pytest.raises(DiscoverError, match="names 17 controls"):
        read("word,x_before,x_after", trials(*(f"k{i}" for i in range(17))))


def test_declaring_the_time_keeps_whole_numbers_a_series():
    table = {"t": 0.5 * np.arange(200), "level": COIN}
    layouts = [discover.peek(table, **how).dataset.layout for how in ({}, {"time": "t"})]
    assert layouts == ["symbols", "series"]


def test_a_trial_with_no_state_before_is_named():
    table = pd.DataFrame(trials("pan", "roll"), columns=["word", "x_before", "x_after"])
    reading = discover.peek(table.assign(x_before=table["x_before"].mask(table.index == 5)))
    assert reading.dataset.rows == 23
    assert "the data: skipped row 5, with no 'x_before'" in reading.notes


def test_none_is_the_empty_word(read):
    data = read("word,x_before,x_after", trials("A", "None", "BA"))
    assert spelt(data)[:3] == [["A"], [], ["B", "A"]]


ROWS = np.arange(200)
FRESH = np.random.default_rng(1).standard_normal(200)
KNOBS = np.take(["pan", "roll"], COIN)


@pytest.mark.parametrize(
    ("before", "after", "label", "options", "layout"),
    [
        (np.exp(-ROWS / 50), np.exp(-ROWS / 70), KNOBS, {}, "series"),
        (FRESH, FRESH[::-1], np.take(["day", "night"], ROWS // 50 % 2), {}, "series"),
        (FRESH, FRESH[::-1], KNOBS, {}, "words"),
        (FRESH.cumsum() - FRESH, FRESH.cumsum(), KNOBS, {}, "words"),
        (FRESH, FRESH[::-1], KNOBS, {"time": "t"}, "series"),
        (FRESH, FRESH[::-1], KNOBS, {"observe": "T before,T after"}, "series"),
        (np.exp(-ROWS / 50), np.exp(-ROWS / 70), KNOBS, {"layout": "words"}, "words"),
    ],
)
def test_sensors_before_and_after_something_are_no_trials(before, after, label, options, layout):
    table = {"t": ROWS / 2, "T before": before.round(6), "T after": after.round(6), "by": label}
    assert discover.peek(table, **options).dataset.layout == layout


def test_measurements_that_are_named_like_counts_are_a_series():
    table = {"n": ROWS, "prep temp": np.sin(ROWS / 9), "measured": np.cos(ROWS / 5), "y": FRESH}
    assert discover.peek(table).dataset.layout == "series"


def test_shots_may_have_a_time_or_other_names(read):
    timed = [(i / 8, *row) for i, row in enumerate(SHOTS)]
    assert tally(read("time,prep,basis,outcome", timed)) == sorted(CELLS)
    spelt_out = [(p, m, "ab"[o]) for p, m, o in SHOTS]
    assert tally(read("state,axis,click", spelt_out)) == sorted(CELLS)
    assert tally(read("state,axis,up,down", CELLS, layout="counts")) == sorted(CELLS)


def test_a_layout_may_be_named(refusal):
    table = {"t": ROWS / 2, "level": COIN}
    assert discover.peek(table, layout="series").dataset.layout == "series"
    assert discover.peek(table, time="t", layout="symbols").dataset.layout == "symbols"
    for layout in ("images", "fields", "words", "long"):
        assert f"not in the layout '{layout}', which needs" in refusal(table, layout=layout)
    assert "one of series, scale" in refusal(table, layout="wide")
    assert "different layouts" in refusal(table, layout="series", symbols="level")


def test_one_name_may_be_typed_in_several_ways():
    spelt = ["e\u0301te\u0301", "été.", "ｈｉｖｅｒ", "automne"]
    reading = discover.peek({"season": ["été", "hiver"] * 20 + spelt})
    assert reading.dataset.observed[0].labels == ("automne", "hiver", "été")
    assert "seen only once, so perhaps mistyped: 'automne'" in reading.notes
