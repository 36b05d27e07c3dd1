"""Writes samples of Bits in format 2 and of an Index of counters to the path in sys.argv[1]."""

import pickle
import sys
from collections import Counter

import proxim as px

if __name__ == "__main__":
    raw = px.Bits([b"\x03\x00", b"\x01\x80"])
    samples = [
        (px.Index(raw, "jaccard"), raw),
        (px.Index(px.Bits(raw.packed), "jaccard"), raw),
        (px.Index(px.Bits(["0b", "0d"], 4, "little"), "jaccard"), px.Bits.pack([[1, 1, 0, 0]])),
        (px.Index([Counter("aab"), Counter("bc")], "cosine"), [Counter("ax")]),
    ]
    with open(sys.argv[1], "xb") as file:
        records = [(index, X, index.nearest(X, k=2).values.tolist()) for index, X in samples]
        pickle.dump(records, file, 4)
