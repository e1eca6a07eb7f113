"""Encodings, compression and containers change nothing in a reading."""

import bz2
import gzip
import io
import json
import lzma
import sys
import tarfile
import tempfile
import wave
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

from discover.reading import Columns, read, table


def names(channels):
    return [channel.name for channel in channels]


def csv_of(columns, **options):
    return pd.DataFrame(columns).to_csv(index=False, **options)


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def tarred(name, content):
    packed, info = io.BytesIO(), tarfile.TarInfo(name)
    info.size = len(content)
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def save_hdf5(path, variables):
    with h5py.File(path, "w", track_order=True) as file:
        for name, values in variables.items():
            file[name] = values


def save_v73(path, variables):
    """As MATLAB does: transposed, with classes, and with cells and struct arrays as references."""

    def references(group, name, items):
        store = group.file.require_group("#refs#")
        refs = [put(store, str(len(store)), item).ref for item in items]
        return group.create_dataset(name, data=np.array([refs], dtype=h5py.ref_dtype).T)

    def put(group, name, value):
        if isinstance(value, dict):
            node, kind = group.create_group(name), "struct"
            for key, inner in value.items():
                put(node, key, inner)
        elif isinstance(value, list) and isinstance(value[0], dict):
            node, kind = group.create_group(name), "struct"
            for key in value[0]:
                references(node, key, [each[key] for each in value])
        elif isinstance(value, list):
            node, kind = references(group, name, value), "cell"
        elif isinstance(value, str):
            codes = np.array([[ord(letter)] for letter in value], dtype=np.uint16)
            node, kind = group.create_dataset(name, data=codes), "char"
        else:
            stored = np.atleast_2d(value).T
            if np.iscomplexobj(stored):
                stored = np.rec.fromarrays([stored.real, stored.imag], names="real,imag")
            node, kind = group.create_dataset(name, data=stored), "double"
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512, track_order=True) as file:
        for name, value in variables.items():
            put(file, name, value)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_v7(path, variables):
    def stored(value):
        if isinstance(value, dict):
            return {key: stored(inner) for key, inner in value.items()}
        if isinstance(value, list) and isinstance(value[0], dict):
            return np.array([tuple(v.values()) for v in value], [(k, object) for k in value[0]])
        if isinstance(value, list):
            return np.array([*value, None], dtype=object)[:-1]
        return value

    savemat(path, stored(variables), do_compression=True)


MATLAB = pytest.mark.parametrize("save", [save_v7, save_v73])
CONTAINERS = {
    "data.xlsx": lambda path, frame: frame.to_excel(path, index=False),
    "data.parquet": lambda path, frame: frame.to_parquet(path),
    "data.jsonl": lambda path, frame: frame.to_json(path, orient="records", lines=True),
    "data.npz": lambda path, frame: np.savez(path, **frame),
    "data.h5": lambda path, frame: save_hdf5(path, {f"log/{n}": v for n, v in frame.items()}),
    "v7.mat": lambda path, frame: save_v7(path, {n: v.to_numpy() for n, v in frame.items()}),
    "v73.mat": lambda path, frame: save_v73(path, {n: v.to_numpy() for n, v in frame.items()}),
} | {
    f"{orient}.json": lambda path, frame, orient=orient: frame.to_json(path, orient=orient)
    for orient in ("records", "columns", "index", "split")
}
PACKERS = {
    "": lambda name, content: content,
    ".gz": lambda name, content: gzip.compress(content),
    ".bz2": lambda name, content: bz2.compress(content),
    ".xz": lambda name, content: lzma.compress(content, preset=0),
    ".zip": lambda name, content: zipped({name: content}),
    ".tgz": tarred,
}
TEXT = st.tuples(
    st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]),
    st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|."]),
    st.sampled_from(["data.csv", "data.txt", "data.xls", "data.dat"]),
)


@settings(derandomize=True, deadline=None, max_examples=120, database=None)
@given(
    seed=st.integers(0, 1000),
    form=TEXT | st.sampled_from(list(CONTAINERS)),
    packing=st.sampled_from(list(PACKERS)),
)
def test_how_a_table_is_stored_leaves_the_reading_the_same(seed, form, packing):
    x, y = np.random.default_rng(seed).normal(size=(2, 24)).round(4)
    x[seed % 22 + 1] = np.nan
    frame = pd.DataFrame({"t (s)": np.arange(24) / 8, "x (µm)": x, "y (°C)": y})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, form if form in CONTAINERS else form[2])
        if form in CONTAINERS:
            CONTAINERS[form](path, frame)
        else:
            path.write_text(csv_of(frame, sep=form[1][0], decimal=form[1][1]), encoding=form[0])
        packed = path.with_name(path.name + packing)
        packed.write_bytes(PACKERS[packing](path.name, path.read_bytes()))
        dataset = read([packed]).dataset
    plain = read([frame]).dataset
    assert (dataset.time, dataset.observed) == (plain.time, plain.observed)
    (run,) = dataset.runs
    np.testing.assert_allclose(run.times, frame["t (s)"], rtol=1e-12)
    np.testing.assert_allclose(list(run.observed.values()), [x, y], rtol=1e-12)


@pytest.mark.parametrize(
    ("header", "encoding"),
    [
        *((h, "cp1252") for h in ["t,x (µm)", "t,T (°C)", "t,a (m/s²)", "t,c (µg/m³)", "t,d (Å)"]),
        *((h, "cp1252") for h in ["Zeit,Größe", "Temps,Température (°C)", "t,Preis (€)"]),
        ("时间,温度(℃)", "gbk"),
        ("時間,変位(mm)", "shift_jis"),
        ("時間,溫度", "big5"),
        ("시간,온도", "cp949"),
        ("Время,Угол (град)", "cp1251"),
        ("Czas,Położenie", "cp1250"),
        ("t,x", "utf-16-le"),
        ("t,θ", "utf-16-be"),
    ],
)
def test_a_short_header_shows_its_encoding(write, swing, header, encoding):
    content = csv_of({"t": swing["t"], "x": swing["x"]}, header=header.split(","))
    reading = read([write(content.encode(encoding))])
    assert [role.name for role in reading.roles] == header.split(",")
    assert "the text was read as" in reading.notes[1]


def test_a_letter_far_down_a_file_decides_its_encoding(write):
    lines = [f"{row},{row**2 % 17},{'été' if row > 19_000 else 'hiver'}" for row in range(20_000)]
    text = "\n".join(["t,x,season", *lines])
    for encoding, said in [("utf-8", False), ("cp1252", True)]:
        assert any("read as CP" in n for n in read([write(text.encode(encoding))]).notes) == said


def test_the_tables_of_a_zip_are_runs_and_the_rest_is_named(write, swing):
    members = {
        "runs/a.csv": csv_of(swing),
        "runs/b.csv.gz": gzip.compress(csv_of({n: v[:15] for n, v in swing.items()}).encode()),
        "meta/device.csv": "gain,rate\n2,4\n",
        "meta/settings.npy": "not an array",
        "README.txt": "Made on Monday",
        "rig.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\x08",
        "__MACOSX/runs/._a.csv": b"\0\5\x16\7",
    }
    reading = read([write(zipped(members), "all.zip")])
    assert [len(run) for run in reading.dataset.runs] == [20, 15]
    assert "'meta/device.csv', 'README.txt', 'rig.png'" in " ".join(reading.notes)


def test_a_zip_with_a_broken_run_or_no_table_is_refused(write, refusal, swing):
    members = {"a.csv": csv_of(swing), "b.csv": csv_of(swing) + "9,1,2,3\n" * 2}
    assert "all.zip/b.csv, line 22" in refusal(write(zipped(members), "all.zip"))
    assert "holds no table" in refusal(write(zipped({"a": "words", "b": "words"}), "all.zip"))


@pytest.mark.parametrize("packing", [each for each in PACKERS if each])
def test_the_size_limit_holds_for_the_unpacked_size(write, refusal, monkeypatch, packing):
    monkeypatch.setattr(table, "MAX_BYTES", 20_000)
    path = write(PACKERS[packing]("data.csv", b"0,1\n" * 6_000), f"data.csv{packing}")
    assert path.stat().st_size < 1_000
    assert "over 1 GB" in refusal(path)


def test_an_array_over_the_size_limit_is_refused_unread(tmp_path, refusal, monkeypatch):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.create_dataset("x", (10**11,), "f8", chunks=True)
    assert "over 1 GB" in refusal(tmp_path / "data.h5")
    monkeypatch.setattr(table, "MAX_BYTES", 20_000)
    save_v7(tmp_path / "data.mat", {"x": np.zeros(3_000)})
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros(3_000))
    assert all("over 1 GB" in refusal(tmp_path / name) for name in ("data.mat", "data.npz"))


def test_parquet_without_its_reader_names_the_extra(write, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert 'pip install ".[parquet]"' in refusal(write("PAR1", "data.parquet"))


@pytest.mark.parametrize("name", ["data.parquet", "data.jsonl", "records.json"])
def test_nested_records_give_a_column_for_each_number(tmp_path, swing, name):
    x, y = swing["x"], swing["y"]
    nested = {"at": [{"x": v} for v in x], "v": [[a**3, b] for a, b in zip(x, y, strict=True)]}
    CONTAINERS[name](tmp_path / name, pd.DataFrame({"t": swing["t"], **nested}))
    (run,) = read([tmp_path / name]).dataset.runs
    assert list(run.observed) == ["at.x", "v 1", "v 2"]
    assert run.observed["v 2"] == pytest.approx(y)


def test_json_lines_with_dates_gaps_and_a_cut_end(write, refusal, swing):
    lines = [
        json.dumps({"time": f"2024-03-01T10:00:{i:02}Z"} | ({} if i == 3 else {"x": x}))
        for i, x in enumerate(swing["x"])
    ]
    reading = read([write([*lines, '{"time": "20'], "logger.log")])
    (run,) = reading.dataset.runs
    assert run.times == pytest.approx(np.arange(20))
    assert np.flatnonzero(np.isnan(run.observed["x"])).tolist() == [3]
    assert "line 21" in reading.notes[0]
    assert "line 6 is not JSON" in refusal(write([*lines[:5], "{oops", *lines[5:]], "a.jsonl"))


def test_json_may_wrap_its_table(write, swing):
    records = pd.DataFrame(swing).to_dict("records")
    columns = {name: values.tolist() for name, values in swing.items()}
    rows = [list(swing), *pd.DataFrame(swing).to_numpy().tolist()]
    for data in (records, columns, rows):
        dataset = read([write(json.dumps({"gain": 2, "data": data}), "a.json")]).dataset
        assert (dataset.time.name, names(dataset.observed)) == ("t", ["x", "y"])


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_wav_file_is_timed_by_its_sample_rate(tmp_path, swing, width):
    sound = 0.9 * np.column_stack([swing["x"], swing["y"]])
    whole = np.round(sound * 2 ** (8 * width - 1)).astype(int).ravel() + 128 * (width == 1)
    with wave.open(str(tmp_path / "tone.wav"), "wb") as file:
        file.setparams((2, width, 8000, 0, "NONE", ""))
        file.writeframes(
            b"".join(int(v).to_bytes(width, "little", signed=width > 1) for v in whole)
        )
    (run,) = read([tmp_path / "tone.wav"]).dataset.runs
    assert run.times == pytest.approx(np.arange(20) / 8000)
    assert run.observed["channel 2"] == pytest.approx(sound[:, 1], abs=2.0 ** (1 - 8 * width))


@MATLAB
def test_simulink_signals_are_read_with_their_time(tmp_path, swing, save):
    signal = {"values": swing["x"], "dimensions": 1.0}
    save(tmp_path / "a.mat", {"simout": {"time": swing["t"], "signals": signal}})
    dataset = read([tmp_path / "a.mat"], Columns(observe=("values",))).dataset
    assert (dataset.time.name, names(dataset.observed)) == (
        "simout.time",
        ["simout.signals.values"],
    )
    signals = [signal | {"values": swing[name], "label": f"{name}_out"} for name in "xy"]
    save(tmp_path / "b.mat", {"scope": {"time": swing["t"], "signals": signals, "blockName": "m"}})
    (run,) = read([tmp_path / "b.mat"]).dataset.runs
    assert list(run.observed) == ["x_out", "y_out"]
    assert run.observed["y_out"] == pytest.approx(swing["y"])


@MATLAB
def test_struct_arrays_cell_arrays_and_numbered_groups_are_runs(tmp_path, swing, save):
    t, x, y = swing.values()
    first, second = {"t": t, "x": x}, {"t": t[:15], "x": y[:15]}
    for variables in [
        {"log": [first, second], "gain": 2.0},
        {"run1": first, "run2": second},
        {"a": {"trial_1": first, "trial_2": second}},
        {"t": [t, t[:15]], "x": [x, y[:15]]},
    ]:
        save(tmp_path / "data.mat", variables)
        one, two = read([tmp_path / "data.mat"]).dataset.runs
        assert one.observed["x"] == pytest.approx(x)
        assert two.observed["x"] == pytest.approx(y[:15])


@MATLAB
def test_named_signals_and_records_are_not_runs(tmp_path, swing, save):
    channels = [{"name": name, "data": swing[name]} for name in "xy"]
    records = pd.DataFrame(swing).to_dict("records")
    for variables in ({"t": swing["t"], "ch": channels}, {"log": records}):
        save(tmp_path / "data.mat", variables)
        (run,) = read([tmp_path / "data.mat"]).dataset.runs
        np.testing.assert_allclose(list(run.observed.values()), [swing["x"], swing["y"]])


@pytest.mark.parametrize("rows", [14, 20])
@pytest.mark.parametrize("time", ["t", "time"])
def test_each_group_may_have_its_own_time(tmp_path, swing, time, rows):
    t, x, y = swing.values()
    slow = {f"slow/{time}": 1.3 * t[:rows] + 0.1, "slow/b": y[:rows]}
    save_hdf5(tmp_path / "data.h5", dict(sorted({f"fast/{time}": t, "fast/a": x, **slow}.items())))
    (run,) = read([tmp_path / "data.h5"]).dataset.runs
    for name, times in [("fast.a", t), ("slow.b", slow[f"slow/{time}"])]:
        assert run.times[~np.isnan(run.observed[name])] == pytest.approx(times)


def test_a_table_of_text_may_be_called_mat(tmp_path, swing):
    np.savetxt(tmp_path / "data.mat", np.column_stack(list(swing.values())))
    (run,) = read([tmp_path / "data.mat"]).dataset.runs
    assert run.observed["column 3"] == pytest.approx(swing["y"])


def test_hdf5_gives_units_and_reads_no_other_file(tmp_path, swing):
    save_hdf5(tmp_path / "other.h5", swing)
    swing["y"].tofile(tmp_path / "raw")
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["t"], file["probe/x"] = swing["t"], swing["x"]
        file["probe/x"].attrs["units"] = "mm"
        file["probe/loop"] = file["probe"]
        file["linked"] = h5py.ExternalLink(str(tmp_path / "other.h5"), "y")
        file.create_dataset("raw", (20,), "f8", external=[(str(tmp_path / "raw"), 0, 160)])
        layout = h5py.VirtualLayout((20,), "f8")
        layout[:] = h5py.VirtualSource(str(tmp_path / "other.h5"), "y", (20,))
        file.create_virtual_dataset("virtual", layout)
    reading = read([tmp_path / "data.h5"])
    assert names(reading.dataset.observed) == ["probe.x (mm)"]
    assert all(f"'{name}'" in reading.notes[0] for name in ("linked", "raw", "virtual"))
    assert read([tmp_path / "data.h5"], Columns(observe=("/probe/x",))).dataset.rows == 20


def test_a_frame_that_pandas_stored_keeps_its_names_and_dates(tmp_path, swing):
    parts = {
        "axis0": [b"x", b"y"],
        "axis1": (1.7e12 + 1000 * swing["t"]).astype(np.int64),
        "block0_items": [b"x", b"y"],
        "block0_values": np.column_stack([swing["x"], swing["y"]]),
    }
    save_hdf5(tmp_path / "data.h5", {f"df/{name}": value for name, value in parts.items()})
    with h5py.File(tmp_path / "data.h5", "a") as file:
        file["df"].attrs.update(pandas_type="frame", nblocks=1)
        file["df/axis1"].attrs["kind"] = "datetime64[ms]"
    (run,) = read([tmp_path / "data.h5"]).dataset.runs
    assert run.times == pytest.approx(swing["t"])
    assert run.observed["y"] == pytest.approx(swing["y"])


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.h5", lambda path, v: save_hdf5(path, {f"{n}_group/{n}": a for n, a in v.items()})),
        ("a.mat", save_v73),
        ("a.mat", lambda path, v: save_v7(path, {"solution": v})),
    ],
)
def test_fields_and_images_are_read_as_from_arrays(tmp_path, name, save):
    t, x = np.arange(20) / 10, np.arange(32) * np.pi / 16
    field = {"t": t, "x": x, "u": np.sin(x - t[:, None])}
    pixels = np.random.default_rng(0).normal(size=(20, 8, 12))
    images = {"t": t, "ra": t + 1, "dec": t / 2, "zoom": t + 500, "images": pixels}
    for arrays, layout in ((field, "fields"), (images, "images")):
        save(tmp_path / name, arrays)
        dataset, plain = read([tmp_path / name]).dataset, read([arrays]).dataset
        assert (dataset.layout, dataset.observed, dataset.axes) == (
            layout,
            plain.observed,
            plain.axes,
        )
        np.testing.assert_equal(dict(dataset.runs[0].observed), dict(plain.runs[0].observed))


@MATLAB
def test_complex_numbers_are_two_parts_unless_they_are_real(tmp_path, swing, save):
    t, x, y = swing.values()
    columns = {"t": t, "z": x + 1j * y, "w": x**3 + 1e-14j * y}
    save(tmp_path / "data.mat", columns)
    for source in (tmp_path / "data.mat", pd.DataFrame(columns), columns):
        (run,) = read([source]).dataset.runs
        assert list(run.observed) == ["z_re", "z_im", "w"]
        np.testing.assert_allclose(list(run.observed.values()), [x, y, x**3])
    sites = np.arange(32) * np.pi / 16
    save(tmp_path / "field.mat", {"tt": t, "x": sites, "u": np.sin(sites - t[:, None]) + 1e-9j})
    assert names(read([tmp_path / "field.mat"]).dataset.observed) == ["u"]


def book_of(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets:
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title.startswith("old") else "visible"
        for row in rows:
            sheet.append(list(row))
    book.save(path)
    return path


def test_a_hidden_sheet_is_named_and_not_read(tmp_path, swing):
    rows = [("t", "x"), *zip(swing["t"], swing["x"], strict=True)]
    reading = read([book_of(tmp_path / "a.xlsx", ("new", rows[:15]), ("old", rows))])
    assert reading.dataset.rows == 14
    assert "hidden sheets: 'old'" in reading.notes[-1]


def test_formulas_with_no_stored_value_stop_the_reading_if_they_are_needed(
    tmp_path, swing, refusal
):
    computed = [("=ROW()/4", "=SIN(A2)") for _ in range(20)]
    for rows in (computed, [(0, 1), *computed]):
        path = book_of(tmp_path / "a.xlsx", ("a", [("t", "x"), *rows]))
        assert "saved without their values" in refusal(path)
    rows = [(t, x, "=B2^2") for t, x in zip(swing["t"], swing["x"], strict=True)]
    path = book_of(tmp_path / "b.xlsx", ("a", [("t", "x", "E"), *rows]))
    assert "'E' has formulas" in refusal(path)
    assert read([path], Columns(observe=("x",))).dataset.rows == 20


@pytest.mark.parametrize("start", [datetime(2024, 3, 1, 9, 30), timedelta(hours=23.99999)])
def test_stamps_in_a_sheet_keep_steps_under_a_millisecond(tmp_path, swing, start):
    rows = [(start + timedelta(microseconds=2500 * i), x) for i, x in enumerate(swing["x"])]
    (run,) = read([book_of(tmp_path / "a.xlsx", ("a", [("time", "x"), *rows]))]).dataset.runs
    assert run.times == pytest.approx(np.arange(20) * 0.0025, abs=1e-8)
