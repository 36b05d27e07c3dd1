"""Checks that fingerprints in every container give RDKit's values."""

import copy
import io
import pickle
import tracemalloc

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracles import assert_same
from rdkit import Chem, DataStructs
from rdkit.Chem import MACCSkeys, rdFingerprintGenerator
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import proxim as px
from proxim.sklearn import NeighborsTransformer

SMILES = ["CCO", "c1ccccc1O", "CC(=O)Oc1ccccc1C(=O)O", "Cn1cnc2c1c(=O)n(C)c(=O)n2C", "C1CCNCC1"]
MOLECULES = list(map(Chem.MolFromSmiles, SMILES))
FINGERPRINT_FUNCTIONS = {
    "maccs": MACCSkeys.GenMACCSKeys,
    "morgan": rdFingerprintGenerator.GetMorganGenerator(radius=2).GetFingerprint,
}
COLUMNS = {
    "list": list,
    "objects": lambda items: np.fromiter(items, object),
    "pandas": lambda items: pd.Series(np.fromiter(items, object)),
}
TYPED_COLUMNS = COLUMNS | {"numpy": np.array, "polars": pl.Series, "arrow": pa.array}


@pytest.fixture(params=FINGERPRINT_FUNCTIONS)
def fingerprints(request):
    return [FINGERPRINT_FUNCTIONS[request.param](Chem.MolFromSmiles(smiles)) for smiles in SMILES]


def assert_matches_rdkit(rows, fingerprints):
    expected = np.array(
        [
            DataStructs.BulkTanimotoSimilarity(fingerprint, fingerprints)
            for fingerprint in fingerprints
        ]
    )
    assert_same(px.pairwise(rows, None, "tanimoto_similarity"), expected)
    unpacked = np.array([fingerprint.ToList() for fingerprint in fingerprints], bool)
    assert_same(px.pairwise(rows, unpacked, "tanimoto_similarity"), expected)
    actual = px.Index(rows, "tanimoto_similarity").nearest(fingerprints, k=len(fingerprints))
    assert_same(actual.values, np.sort(expected)[:, ::-1])


@pytest.mark.parametrize("make_column", COLUMNS.values(), ids=COLUMNS)
def test_bit_vectors_match_rdkit(fingerprints, make_column):
    for rows in (
        make_column(fingerprints),
        px.Bits(make_column(fingerprints)),
        px.Bits.pack(make_column(fingerprints)),
    ):
        assert_matches_rdkit(rows, fingerprints)
    assert px.Bits(make_column(fingerprints)).shape == (5, len(fingerprints[0]))
    assert px.Bits(fingerprints[0]).unpack().tolist() == fingerprints[0].ToList()
    assert px.TanimotoSimilarity()(*fingerprints[1:3]) == DataStructs.TanimotoSimilarity(
        *fingerprints[1:3]
    )


@pytest.mark.parametrize("make_column", TYPED_COLUMNS.values(), ids=TYPED_COLUMNS)
@pytest.mark.parametrize(
    "serialize", [DataStructs.BitVectToBinaryText, DataStructs.BitVectToFPSText]
)
def test_bytes_and_fps_text_match_rdkit(fingerprints, make_column, serialize):
    rows = make_column(list(map(serialize, fingerprints)))
    assert_matches_rdkit(px.Bits(rows, len(fingerprints[0]), bitorder="little"), fingerprints)
    if len(fingerprints[0]) % 8:
        with pytest.raises(ValueError, match=r"past n_bits=167.*bitorder='little'"):
            px.Bits(rows, 167, "big")


def test_little_bit_order_matches_packed_booleans():
    bits = px.Bits([b"\x03", b"\x01"], 4, bitorder="little")
    assert px.pairwise(bits, None, "tanimoto_similarity", condensed=True) == 0.5
    assert_same(bits.packed, px.Bits.pack([[1, 1, 0, 0], [1, 0, 0, 0]]).packed)
    assert_same(copy.deepcopy(bits).packed, bits.packed)


def test_set_padding_bits_are_rejected_in_unpickled_arrays():
    packed = np.array([[3], [1]], np.uint8)
    loader = pickle.Unpickler(io.BytesIO(pickle.dumps(packed)))
    for rows in (packed, loader.load(), [b"\x03"], "03"):
        with pytest.raises(ValueError, match="past n_bits=4 in row 0"):
            px.Bits(rows, 4, "big")
    with pytest.raises(ValueError, match="past n_bits=4"):
        px.Bits(b"\x10", 4, bitorder="little")


@pytest.mark.parametrize("text", ["0b", ["0b", "0d"], np.array(["0b"]), np.array(["0b"], object)])
def test_hexadecimal_text_requires_bit_order(text):
    with pytest.raises(ValueError, match="bitorder='little' for an FPS file"):
        px.Bits(text)


@pytest.mark.parametrize("version", [1, 2])
def test_every_unpickler_clears_padding_bits(tmp_path, version, monkeypatch):
    if version == 1:
        monkeypatch.setattr(px.Bits, "__reduce__", lambda b: (px.Bits, (b.packed, b.n_bits)))
    else:
        monkeypatch.delattr("proxim._data.packed_bits.is_unpickling_format_1_bits")
    bits = px.Bits(np.array([[0x90], [0xC0]], np.uint8), 4)
    expected = bits.packed.copy()
    bits.packed |= 3
    joblib.dump(bits, tmp_path / "bits")
    restored_copies = [joblib.load(tmp_path / "bits", mode) for mode in (None, "r")]
    restored_copies += [pickle.loads(pickle.dumps(bits, protocol)) for protocol in range(6)]
    for restored in restored_copies:
        assert_same(restored.packed, expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((b"a", None, "middle"), "bitorder"),
        ((["0110", "1000"],), "hexadecimal or one character per bit"),
        ((["0f", "xy"],), "'xy' at row 1"),
        ((pd.Series(["0f", None]),), "missing or masked at row 1"),
        ((pa.array([b"a", None]),), "missing or masked at row 1"),
        ((["0f", b"a"],), "different types"),
        (([DataStructs.ExplicitBitVect(n) for n in (9, 10)],), "different widths"),
        ((DataStructs.ExplicitBitVect(9), 10), "have 9 bits"),
        (([],), "packed must"),
        ((["0b\t7021"], None, "little"), r"FPS line with its id.*split\(\)\[0\]"),
        ((pl.Series(["0b0d 7021"]), None, "little"), "FPS line with its id"),
        (([b"0b0d\t7021\n"], None, "little"), "FPS lines with ids"),
        ((np.array([[-1, 3]], np.int8),), r"signed bytes.*128.*astype\('uint8'\)"),
        (([[-1, 3]],), "signed bytes"),
    ],
)
def test_invalid_bits_arguments_are_rejected(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        px.Bits(*arguments)


@pytest.mark.parametrize("make_column", TYPED_COLUMNS.values(), ids=TYPED_COLUMNS)
def test_serialized_vectors_are_rejected(fingerprints, make_column):
    counts = rdFingerprintGenerator.GetMorganGenerator().GetCountFingerprints(MOLECULES)
    for vectors in (fingerprints, fingerprints[:1], counts):
        with pytest.raises(ValueError, match="ToBinary"):
            px.Bits(make_column([vector.ToBinary() for vector in vectors]), bitorder="little")


def test_hexadecimal_text_may_have_spaces_between_bytes():
    assert px.Bits(["0b 70 21\n"], bitorder="big").packed.tolist() == [[0x0B, 0x70, 0x21]]


@pytest.mark.parametrize("make_column", TYPED_COLUMNS.values(), ids=TYPED_COLUMNS)
def test_bytes_without_bitorder_are_rejected_against_ordered_features(fingerprints, make_column):
    blobs = list(map(DataStructs.BitVectToBinaryText, fingerprints))
    raw = pickle.loads(pickle.dumps(px.Bits(make_column(blobs))))
    little_endian = px.Bits(blobs, bitorder="little")
    for other in (
        fingerprints,
        little_endian,
        px.Bits.pack(little_endian.unpack()),
        little_endian.unpack(),
    ):
        for function, *arguments in [
            (px.pairwise, raw, other, "jaccard"),
            (px.nearest, other, raw[1:], "jaccard"),
            (px.Jaccard(), raw[0], other[0]),
            (pickle.loads(pickle.dumps(px.Index(raw, "jaccard"))).nearest, other),
            (px.Index(other, "jaccard").nearest, list(raw)),
            (px.pairwise, [raw[0], little_endian[0]]),
        ]:
            with pytest.raises(ValueError, match="without a bitorder"):
                function(*arguments)
    expected = px.pairwise(fingerprints, None, "jaccard")
    for other in (px.Bits(blobs), px.Bits(raw.packed), px.Bits(blobs, bitorder="big")):
        assert_same(px.pairwise(raw, other, "jaccard"), expected)
    assert_same(px.pairwise(px.Bits(raw.packed), px.Bits.pack(raw.unpack()), "jaccard"), expected)


GENERATORS = {
    "morgan": rdFingerprintGenerator.GetMorganGenerator(radius=2),
    "torsion": rdFingerprintGenerator.GetTopologicalTorsionGenerator(),
}


@pytest.mark.parametrize("make_column", COLUMNS.values(), ids=COLUMNS)
@pytest.mark.parametrize("generator", GENERATORS.values(), ids=GENERATORS)
@pytest.mark.parametrize(
    ("method", "measure"),
    [
        ("GetCountFingerprint", "ruzicka_similarity"),
        ("GetSparseCountFingerprint", "ruzicka_similarity"),
        ("GetSparseFingerprint", "tanimoto_similarity"),
    ],
)
def test_sparse_vectors_give_rdkit_tanimoto(method, measure, generator, make_column):
    vectors = list(map(getattr(generator, method), MOLECULES[1:]))
    expected = np.array([[DataStructs.TanimotoSimilarity(a, b) for b in vectors] for a in vectors])
    assert_same(px.pairwise(make_column(vectors), None, measure), expected)
    assert px.fit(measure, vectors)(*vectors[:2]) == expected[0, 1]
    index = pickle.loads(pickle.dumps(px.Index(make_column(vectors), measure)))
    assert_same(index.nearest(vectors[1], k=4).values[0], np.sort(expected[1])[::-1])


def test_invalid_sparse_vectors_are_rejected():
    counts = list(GENERATORS["morgan"].GetCountFingerprints(MOLECULES))
    unfolded = GENERATORS["morgan"].GetSparseFingerprint(MOLECULES[0])
    for function, *arguments, message in [
        (px.Index, counts, "tanimoto_similarity", "measure='ruzicka_similarity'"),
        (px.TanimotoDistance(), *counts[:2], "measure='ruzicka'"),
        (px.pairwise, pd.Series([counts[0], None]), "row 1 is None"),
        (px.pairwise, [counts[0], unfolded], "mixes count vectors and bit vectors"),
        (px.Bits, counts, "without Bits"),
        (px.Bits, unfolded, "without Bits"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            function(*arguments)


def test_bits_work_in_scikit_learn_model_selection(rng):
    X, y = rng.random((30, 21)) < 0.4, np.arange(30) % 2
    splits = (train_test_split(rows, random_state=0) for rows in (px.Bits.pack(X), X))
    for bits, booleans in zip(*splits, strict=True):
        assert_same(bits.unpack(), booleans)
    model = make_pipeline(
        NeighborsTransformer(measure="jaccard"), KNeighborsClassifier(3, metric="precomputed")
    )
    scores = [cross_val_score(model, rows, y, error_score="raise") for rows in (px.Bits.pack(X), X)]
    assert_same(*scores)


@pytest.mark.parametrize("dtype", ["?", "i1", "i4", "f2"])
@pytest.mark.parametrize("convert", [np.asarray, lambda X: dict(enumerate(X.T))])
def test_packing_has_bounded_peak_memory(dtype, convert, rng):
    X = rng.integers(0, 2, (40_000, 203), np.uint8).astype(dtype)
    expected = np.packbits(X.astype(bool), axis=1)
    tracemalloc.start()
    bits = px.Bits.pack(convert(X))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_same(bits.packed, expected)
    mask_bytes = 0 if convert is np.asarray else X.size  # one missing-value mask per column
    assert peak < 4 * expected.nbytes + mask_bytes
