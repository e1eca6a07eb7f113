import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discover.grammar.errors import DiscoverError
from discover.reading import Columns, read, table
from discover.reading.sources import load

T = np.arange(20) * 0.25
X = np.round(1500 * np.sin(1.3 * T + 0.1), 2)


def rows(form="{},{}", spell=str):
    return [form.format(spell(t), spell(x)) for t, x in zip(T, X, strict=True)]


def comma(value):
    return str(value).replace(".", ",")


def german(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


HEADER = "Time (s),x (mm)"
SAME_TABLE = {
    "clean": [HEADER, *rows()],
    "byte-order mark and CRLF": "\ufeff" + "\r\n".join([HEADER, *rows()]),
    "tabs": ["Time (s)\tx (mm)", *rows("{}\t{}")],
    "comma and tab": ["Time (s),\tx (mm)", *rows("{},\t{}")],
    "spaces": ["Time (s)  x (mm)", *rows("  {}   {} ")],
    "spaces and decimal commas": ["Time (s) x (mm)", *rows("{} {}", comma)],
    "decimal commas": ["Time (s);x (mm)", *rows("{};{}", comma)],
    "quoted decimal commas": [HEADER, *rows('"{}","{}"', comma)],
    "thousands points": ["Time (s);x (mm)", *rows("{};{}", german)],
    "thousands commas": [HEADER, *rows('"{:,}","{:,}"', float)],
    "typographic minus": [HEADER, *(row.replace("-", "−") for row in rows())],
    "Fortran exponents": [HEADER, *rows(spell=lambda v: f"{v:.8E}".replace("E", "D"))],
    "title": ["Pendulum; trial 3, Monday", "", HEADER, *rows()],
    "settings": ["Operator,Ann", "Rate,4", "Gain,2.5", "", HEADER, *rows()],
    "count above the header": ["20", HEADER, *rows()],
    "commented header": ["# logger 2", "# Time (s), x (mm)", *rows()],
    "comment separated otherwise": ["# Time (s) x (mm)", *rows()],
    "comment with commas over spaces": ["# Time (s), x (mm)", *rows("{} {}")],
    "header aligned with tabs": ["Time (s)\t\tx (mm)", *rows("{}\t{}")],
    "header parted by spaces over tabs": ["Time (s) x (mm)", *rows("{}\t{}")],
    "header and units parted by spaces": ["Time x", "s mm", *rows("{}\t{}")],
    "a word before the names": ["A study", "Data:   Time (s)     x (mm)", *rows("  {}   {}")],
    "names in a list": ['VARIABLES = "Time (s)" "x (mm)"', *rows("{} {}")],
    "units and a row of sampling": ["Time,x", "s,mm", ",Avg", *rows()],
    "padding after a power cut": "\n".join([HEADER, *rows(), "\0" * 512]),
    "units and a row of remarks": ["Time\tx", "s\tmm", "first try\tcoil A", *rows("{}\t{}")],
    "R's numbered rows": [
        '"Time (s)" "x (mm)"',
        *(f'"{n}" {r}' for n, r in enumerate(rows("{} {}"), 1)),
    ],
    "Markdown": ["| Time (s) | x (mm) |", "|---|--:|", *rows("| {} | {} |")],
    "units row": ["Time,x", "s,mm", *rows()],
    "bracketed units row": ["Time,x", "[s],[mm]", *rows()],
    "units in cells": ["Time,x", *rows("{} s,{} mm")],
    "group row": ["Clock,Sensor", HEADER, *rows()],
    "header cell over two lines": ['"Time\n(s)","x\n(mm)"', *rows()],
    "empty rows": [HEADER, "", *rows()[:5], ",", "  ", *rows()[5:], ",", ""],
    "comment among the rows": [HEADER, *rows()[:5], "# paused, 3 s", *rows()[5:]],
    "repeated header": [HEADER, *rows()[:5], HEADER, *rows()[5:]],
    "totals": [HEADER, *rows(), "", "Mean,3.5", "Total,70"],
    "trailing separator": [HEADER, *rows("{},{},")],
    "remarks": [f"{HEADER},note", *rows()[:-1], rows()[-1] + ',"bumped, twice"'],
}


@pytest.mark.parametrize("content", SAME_TABLE.values(), ids=SAME_TABLE)
def test_a_file_as_people_save_it_reads_like_a_clean_one(write, content):
    dataset = read([write(content)]).dataset
    (run,) = dataset.runs
    (channel,) = dataset.observed
    assert (dataset.time.unit, channel.symbol, channel.unit) == ("s", "x", "mm")
    assert run.times == pytest.approx(T)
    assert run.observed[channel.name] == pytest.approx(X)


def test_notes_say_how_the_file_was_read_and_what_was_skipped(write):
    lines = ["Title", "t;x", *rows("{};{}", comma), ";1,5", "Total;3"]
    assert read([write(lines)]).notes == (
        "data.csv: separated by semicolons, decimal comma, header on line 2, "
        "skipped line 1 above the data",
        "data.csv: skipped line 24, with words in place of numbers",
        "data.csv: skipped line 23, with no time",
    )


@pytest.mark.parametrize("title", [[], ["Run of Monday"], ["% x"]])
def test_a_file_without_a_header_keeps_its_first_row(write, title):
    dataset = read([write([*title, *rows("{} {}")])]).dataset
    assert (dataset.time.name, dataset.observed[0].name) == ("column 1", "column 2")
    assert dataset.rows == 20


def test_numbered_columns_are_told_from_a_first_row_of_whole_numbers(write):
    for first, count in [(0, 20), (0.25, 21), (7, 20)]:
        lines = ["0,1", *(f"{t + first},{x}" for t, x in zip(T, X, strict=True))]
        assert read([write(lines)]).dataset.rows == count


def test_one_column_keeps_decimal_commas_and_blank_lines_as_gaps(write):
    cells = [comma(x) for x in X]
    cells[3] = ""
    (run,) = read([write(["x", *cells, ""])], Columns(dt=0.25)).dataset.runs
    assert run.times == pytest.approx(T)
    assert run.observed["x"] == pytest.approx(np.where(T == 0.75, np.nan, X), nan_ok=True)


def test_a_group_row_tells_repeated_names_apart(write):
    lines = [",mass_A,mass_B", "t,x,x", *(f"{row},{i**2 % 17}" for i, row in enumerate(rows()))]
    assert [c.name for c in read([write(lines)]).dataset.observed] == ["mass_A x", "mass_B x"]


@pytest.mark.parametrize(
    ("units", "name"),
    [
        (",-", "level"),
        ("-,-", "level"),
        (",mAOD", "level (mAOD)"),
        ("yyyy-mm-dd,cfs", "level (cfs)"),
    ],
)
def test_a_row_of_blank_or_unusual_units_does_not_replace_the_header(write, units, name):
    lines = ["date,level", units, *(f"2024-03-{day + 1:02},{x}" for day, x in enumerate(X))]
    dataset = read([write(lines)]).dataset
    assert (dataset.time.name, dataset.observed[0].name) == ("date", name)


@pytest.mark.parametrize("header", ["y x", "Voltage Current", "Data: y x", "age height"])
def test_names_parted_by_spaces_need_not_name_a_time(write, header):
    dataset = read([write([header, *rows("{}\t{}")])]).dataset
    assert [dataset.time.name, dataset.observed[0].name] == header.split()[-2:]


def test_a_title_of_as_many_words_as_columns_is_no_header(write):
    assert read([write(["Pendulum data", *rows("{}\t{}")])]).dataset.time.name == "column 1"


def test_labels_with_spaces_do_not_hide_the_commas(write):
    dataset = read([write(["rig,site,t,x,by", *rows("a,b,{},{},Lab 2021")])]).dataset
    assert dataset.runs[0].observed["x"] == pytest.approx(X)


def test_control_characters_are_shown_as_text(write, refusal):
    lines = ["t,\x1b[31mx\x07\u202e,\u200by", *(f"{r},{i**2 % 17}" for i, r in enumerate(rows()))]
    reading = read([write(lines, "a\x1b[2J.csv")])
    assert [c.name for c in reading.dataset.observed] == [r"\x1b[31mx\x07\u202e", "y"]
    assert reading.notes[0].startswith(r"a\x1b[2J.csv")
    assert refusal(write(["\x1b]0;title\x07", "no numbers"])).isprintable()


def test_names_that_are_also_units_stay_names(write):
    lines = ["# a census, by hand", "day,N", *rows()]
    assert read([write(lines)]).dataset.observed[0].name == "N"


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "inf"])
def test_a_cell_without_a_value_is_a_gap(write, cell):
    reading = read([write(["t,x", *rows()[:4], f"1.0,{cell}", *rows()[5:]])])
    assert np.flatnonzero(np.isnan(reading.dataset.runs[0].observed["x"])).tolist() == [4]
    assert "'x' has no value in 1 of 20 rows, kept as gaps" in reading.notes


@pytest.mark.parametrize("row", [0, 7, 19])
@pytest.mark.parametrize("cell", ["about 3", "ERR", "1.2.3"])
def test_a_mistyped_number_is_reported_with_its_line(write, refusal, row, cell):
    lines = rows()
    lines[row] = f"{T[row]},{cell}"
    assert f"line {row + 2}: '{cell}' in column 'x'" in refusal(write(["t,x", *lines]))


def test_a_mistyped_number_in_a_column_not_used_does_no_harm(write):
    lines = ["t,x,y", *rows("{},{},1")[:-1], rows("{},{},about 1")[-1]]
    assert read([write(lines)], Columns(observe=("x",))).dataset.rows == 20


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("t,x\n", "no rows of numbers"),
        (T.tobytes(), "is not text"),
        ("<html><table><tr><td>1</td></tr></table></html>", "is HTML"),
        (["t,x", *rows(spell=comma)], "line 2 has more numbers than the header"),
        (["t\tx", *(f"{i}\t{i % 7 + 1},250" for i in range(20))], "decimals or thousands"),
        (["t x y", *rows("{} {} 1")[:9], "2.25 7", *rows("{} {} 1")[10:]], "line 11 has 2 of 3"),
        (["t,x", *rows("{},{} mm")[:-1], "4.75,1.5 m"], "line 21: '1.5 m'"),
        (["t,x", *rows()[:15], '4,"5', *rows()[17:]], "quote"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_with_the_cause(write, refusal, content, cause):
    assert cause in refusal(write(content))


def test_tiny_numbers_written_in_full_keep_their_digits(write):
    lines = [f"{t},{x * 1e-18:.25f}" for t, x in zip(T, X, strict=True)]
    (run,) = read([write(["t,x", *lines])]).dataset.runs
    assert run.observed["x"] == pytest.approx(X * 1e-18, rel=1e-12, abs=0)


def test_a_wrong_path_is_refused(tmp_path, refusal):
    assert "cannot open" in refusal(tmp_path / "absent.csv")
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("limit", "size", "cause"),
    [("MAX_ROWS", 20, "rows"), ("MAX_COLUMNS", 2, "columns"), ("MAX_CELLS", 40, "cells")],
)
def test_limits_admit_their_size_and_refuse_more(write, refusal, monkeypatch, limit, size, cause):
    path = write(["t,x", *rows()])
    monkeypatch.setattr(table, limit, size)
    assert read([path]).dataset.rows == 20
    monkeypatch.setattr(table, limit, size - 1)
    assert f"over {size - 1} {cause}" in refusal(path)


def read_content(content, reader=lambda paths: read(paths, Columns(time="t", observe=("x",)))):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        path.write_bytes(content.encode())
        return reader([path])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    values=st.lists(st.floats(-1e30, 1e30), min_size=12, max_size=30),
    dialect=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."]),
    titles=st.lists(st.sampled_from(["", "My data", "# a, b; c", "Rate: 5 Hz"]), max_size=3),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_any_numbers_survive_any_dialect(values, dialect, titles, ending):
    separator, mark = dialect
    body = [f"{i / 2}{separator}{value!r}".replace(".", mark) for i, value in enumerate(values)]
    # As loaded, since a reading goes on to make gaps of codes such as 1e30.
    (loaded,), _ = read_content(ending.join([*titles, f"t{separator}x", *body]), load)
    assert loaded.columns["t"].values == pytest.approx(np.arange(len(values)) / 2)
    assert loaded.columns["x"].values == pytest.approx(values, rel=1e-12, abs=1e-300)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(place=st.integers(0, 21), junk=st.text('tx01.,;:-\t\n" #e/(', max_size=12))
def test_a_damaged_file_is_read_or_refused_but_never_crashes(place, junk):
    lines = ["t,x", *rows()]
    try:
        reading = read_content("\n".join([*lines[:place], junk, *lines[place:]]))
    except DiscoverError as error:
        assert "\n" not in str(error)
    else:
        assert all((np.diff(run.times) > 0).all() for run in reading.dataset.runs)
