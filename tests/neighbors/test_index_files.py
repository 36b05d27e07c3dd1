"""`Index.save` and `Index.load`."""

import datetime
import decimal
import fractions
import json
import operator
import os
import pickle
import struct
import subprocess
import sys
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from oracles import assert_same
from stored.make_samples import make_samples

import proxim as px
from neighbors.index_cases import make_changed_index, make_tables, take_rows
from neighbors.index_file_format import join_file, split_file
from proxim._neighbors import index as index_module
from proxim.measures._conversions import get_base_measure

TABLES = make_tables(66)
STORED_FILES = sorted((Path(__file__).parents[1] / "stored" / "index_files").glob("*.proxim"))
posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows locks a mapped file")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "index.proxim"


@pytest.fixture
def deferred_reading(monkeypatch):
    """Treat every file as large, so that its rows are read when they are first used."""
    monkeypatch.setattr(index_module, "_MAX_EAGER_FILE_SIZE", 0)


def save_and_load(index, path, **options):
    index.save(path)
    function = getattr(get_base_measure(index.measure), "function", None)
    return px.Index.load(path, function=function, **options)


@pytest.mark.parametrize("mmap", [True, False])
@pytest.mark.parametrize("kind", TABLES)
def test_loaded_index_matches_and_can_change(kind, mmap, path, small_segments, deferred_reading):
    table, measure = TABLES[kind]
    index, _ = make_changed_index(table, measure)
    loaded = save_and_load(index, path, mmap=mmap)
    assert loaded.measure == index.measure
    contents = path.read_bytes()
    for X, removed in [(table, 1), (None, 2)]:
        actual, expected = loaded.nearest(X, 5), index.nearest(X, 5)
        assert_same(actual, expected)
        assert actual.to_frame().equals(expected.to_frame())
        for changed in (loaded, index):
            changed.add(take_rows(table, range(60, 66)))
            changed.remove(removed)
    assert path.read_bytes() == contents


def test_every_measure_round_trips(path):
    for sample, rows in make_samples():
        index = px.Index(rows, sample) if isinstance(sample, px.Measure) else sample
        if isinstance(index, px.Index):
            loaded = save_and_load(index, path, mmap=False)
            assert loaded.measure == index.measure
            assert_same(loaded.nearest(rows, 2), index.nearest(rows, 2))


def test_objects_keep_their_types(path):
    moment = datetime.datetime(2024, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    objects = [
        None, True, 2**80, -0.0, np.nan, -np.inf, "\udc80é", b"\xff", [1, (2, [])], {1},
        frozenset("a"), {"array": 1, (1,): 2}, Counter("aab"), decimal.Decimal("0.10"),
        fractions.Fraction(1, 3),
        uuid.UUID(int=5), moment, moment.date(), moment.time().replace(fold=0),
        datetime.timedelta(-1, 2, 3), np.float32(0.1), np.str_(""), np.datetime64(1, "ns"),
        np.eye(2)[:, ::-1], np.array([["a", None]]), np.empty((0, 2)), pd.NA, pd.NaT,
        pd.Timestamp(moment), pd.Timestamp(1), pd.Timedelta(1), pd.Period("2024Q1"),
        pd.Interval(0, 1.5),
    ]  # fmt: skip
    index = px.Index(objects, px.Custom(operator.is_not, objects=True))
    loaded = save_and_load(index, path).__getstate__()["rows"]
    assert [(type(x), repr(x)) for x in loaded] == [(type(x), repr(x)) for x in objects]


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024", periods=4, tz="Asia/Tokyo"),
        pd.date_range("2024", periods=4),
        pd.MultiIndex.from_product([["a", None], range(2)]),
    ],
)
def test_labels_and_names_round_trip(labels, path):
    frame = pd.DataFrame(np.eye(4), labels, labels)
    expected = px.nearest(frame, frame).to_frame()
    actual = save_and_load(px.Index(frame), path).nearest(frame).to_frame()
    assert actual.map(repr).equals(expected.map(repr))


def test_empty_index_keeps_its_numbering(path):
    index = px.Index([[1, 2]])
    index.remove(0)
    assert save_and_load(index, path).add([[3, 4]]).tolist() == [1]


def test_function_is_passed_to_load(path):
    measure = px.to_similarity(px.Custom(lambda x, y: abs(x - y)[0], is_metric=True))
    px.Index([[1], [5]], measure).save(path)
    with pytest.raises(ValueError, match=r"function <lambda>.*load\(path, function=...\)"):
        px.Index.load(path)
    with pytest.raises(TypeError, match="function"):
        px.Index.load(path, function="abs")
    loaded = px.Index.load(path, function=lambda x, y: abs(x - y)[0])
    assert_same(loaded.nearest([[4]]), px.nearest([[4]], [[1], [5]], measure))
    px.Index([[1]]).save(path)
    with pytest.raises(ValueError, match="is not Custom; omit it"):
        px.Index.load(path, function=abs)


class MyManhattan(px.Manhattan):
    pass


def test_save_rejects_what_needs_code(path):
    for index, message in [
        (px.Index([[1]], MyManhattan()), "class MyManhattan"),
        (px.Index([object()], px.Custom(operator.ne, objects=True)), "cannot store a.* object"),
        (px.Index([[Path("a")]], "hamming"), "cannot store a.*Path"),
    ]:
        with pytest.raises(TypeError, match=f"{message}.*pickle"):
            index.save(path)
    assert not list(path.parent.iterdir())


def test_invalid_paths_raise(path):
    index = px.Index([[1]])
    with pytest.raises(ValueError, match="not a regular file"):
        index.save(path.parent)
    with pytest.raises(FileNotFoundError, match="no such directory"):
        index.save(path / "index")
    with pytest.raises(TypeError, match="path must be"):
        index.save(None)
    with pytest.raises(FileNotFoundError):
        px.Index.load(path)
    path.write_bytes(pickle.dumps(index))
    with pytest.raises(ValueError, match="not a file of Index.save"):
        px.Index.load(path)


@posix_only
def test_save_replaces_a_mapped_file_through_a_link(path, deferred_reading):
    loaded = save_and_load(px.Index([[1], [2]]), path)
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    px.Index([[7]]).save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert (len(loaded), len(px.Index.load(path))) == (2, 1)
    assert not loaded._dataset.matrix.flags.owndata and not loaded._dataset.matrix.flags.writeable


@pytest.mark.parametrize("function", ["zlib.crc32", "os.fsync", "os.replace"])
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_interrupted_save_keeps_the_old_file(function, error, path, monkeypatch):
    def raise_error(*arguments):
        raise error

    px.Index([[1]]).save(path)
    contents = path.read_bytes()
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(function, raise_error)
        px.Index([[2], [3]]).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == contents


def test_terminated_save_keeps_the_old_file(path):
    px.Index([[1]]).save(path)
    code = "import os, sys, zlib, proxim; zlib.crc32 = lambda *_: os._exit(7); "
    code += "proxim.Index([[2], [3]]).save(sys.argv[1])"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 7
    assert len(px.Index.load(path)) == 1


@pytest.mark.parametrize("mmap", [True, False])
def test_every_truncation_and_damaged_byte_raises(mmap, path):
    px.Index({"a": [1.5], "b": ["x"]}, "hamming").save(path)
    data = path.read_bytes()
    truncated = [data[:size] for size in range(0, len(data), 3)]
    damaged = [data[:i] + bytes([data[i] ^ 1 << i % 8]) + data[i + 1 :] for i in range(len(data))]
    for number, contents in enumerate([*truncated, *damaged, data + b"\0"]):
        (copy := path.with_name(str(number))).write_bytes(contents)
        with pytest.raises(ValueError, match="truncated" if number < len(truncated) else "damaged"):
            px.Index.load(copy, mmap=mmap)


@posix_only
def test_large_file_is_verified_on_first_use(path):
    px.Index(np.zeros((600, 1000))).save(path)
    unread = px.Index.load(path)
    with open(path, "r+b") as file:
        file.seek(3_000_000)
        file.write(b"\1")
    index = px.Index.load(path)
    row = np.zeros(1000)
    for call in (
        index.nearest,
        lambda: index.add(row),
        lambda: index.save(path),
        index.__getstate__,
    ):
        with pytest.raises(ValueError, match="checksum of its rows"):
            call()
    with pytest.raises(ValueError, match="checksum of its rows"):
        px.Index.load(path, mmap=False)
    os.truncate(path, 1000)
    with pytest.raises(ValueError, match="truncated after it was opened"):
        unread.nearest(row)


def test_threads_share_the_first_use(path, deferred_reading):
    index = save_and_load(px.Index(np.arange(3000.0)[:, None]), path)

    def add_and_find_row(value):
        return index.add([[value]]).item(), index.nearest([[value]]).indices.item()

    with ThreadPoolExecutor(6) as pool:
        added, nearest = zip(*pool.map(add_and_find_row, range(-6, 0)), strict=True)
    assert added == nearest and sorted(added) == list(range(3000, 3006))


def test_file_has_the_documented_format(path):
    px.Index(matrix := np.arange(6, dtype=">f4").reshape(3, 2)).save(path)
    _, rows, arrays = parts = split_file(path.read_bytes())
    items = json.loads(rows)["dict"]
    assert items[:2] == ["rows", {"array": ["<f4", [3, 2], "C", 0]}]
    assert arrays == matrix.astype("<f4").tobytes()
    path.write_bytes(join_file(*parts, version=2))
    with pytest.raises(ValueError, match="format 2.*upgrade proxim"):
        px.Index.load(path)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("float64", b'"Euclidean"', b'"MyManhattan"'),
        ("float64", b'"Euclidean"', b'"Custom"'),
        ("float64", b'"<f8"', b'"|O"'),
        ("float64", b"[54,5]", b"[5400,5]"),
        ("float64", b"[54,5]", b"[-1,5]"),
        ("float64", b"[54,5]", b"[54]"),
        ("float64", b"[54,5]", b"[53,5]"),
        ("float64", b'"array"', b'"pickle"'),
        ("float64", b'"next_index",60', b'"next_index",20'),
        ("float64", b'"names",null', b'"names",["a"]'),
        ("float64", b'"next_index",60', b'"next_index",%d' % (2**63 - 1)),
        ("float64", b'"Euclidean"', b'"Mahalanobis"'),
        ("float64", b"[54,5]", b'{"array":["<f8",[100000000,0],"C",0]}'),
        ("float64", b'"names",null', b'"names",{"fraction":["1e99999999"]}'),
        ("polars", b'"Hamming"', b'"Jaccard"'),
        ("pandas", b'{"time":["08:00:00"]}', b"false"),
        ("sparse", b'"<i8"', b'"<c8"'),
        ("sparse", b'"width",40', b'"width",2'),
        ("counters", struct.pack("<2q", 4, 5), struct.pack("<2q", 4, 4)),
        ("bits", b",21,", b",210,"),
        ("pandas", b'["|b1",[54]', b'["|b1",[50]'),
    ],
)
def test_invalid_contents_with_valid_checksums_raise(kind, old, new, path):
    make_changed_index(*TABLES[kind])[0].save(path)
    parts = split_file(path.read_bytes())
    path.write_bytes(join_file(*(part.replace(old, new, 1) for part in parts)))
    with pytest.raises(ValueError, match="invalid or unsupported contents"):
        px.Index.load(path)


@pytest.mark.parametrize("stored_path", STORED_FILES, ids=lambda path: path.stem)
def test_stored_files_keep_their_results(stored_path):
    function, index, queries, expected = pickle.loads(
        stored_path.with_suffix(".pickle").read_bytes()
    )
    for restored in (index, px.Index.load(stored_path, function=function)):
        actual = restored.nearest(queries, 3)
        assert_same(actual.indices, expected.indices)
        np.testing.assert_allclose(actual.values, expected.values, 1e-12)
        assert restored.next_index == 5
