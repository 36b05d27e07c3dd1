"""Saves and pickles one changed Index of each storage, with the result of a search.

Run it once for each new format, as `python make_index_files.py index_files/format_2`. Never replace
an older file.
"""

import datetime
import operator
import pickle
import sys
from collections import Counter

import numpy as np

import proxim as px

MATRIX = np.array([[0, 1, 3], [2, 0, 0], [5, 1, 0], [0, 0, 9], [1, 7, 2]])
RECORDS = [
    {"number": number, "word": word, "day": datetime.date(2020, 1, day), "time": datetime.time(day)}
    for number, word, day in [(1.5, "x", 1), (None, "y", 2), (4, "x", 9), (2, None, 3), (7, "z", 5)]
]
SAMPLES = {
    "dense": (MATRIX, px.to_similarity("standardized_euclidean")),
    "columns": (RECORDS, "gower"),
    "sparse": ([Counter(word) for word in ("a", "abb", "bbbc", "acccc", "aaaaaaad")], "manhattan"),
    "bits": (px.Bits.pack(MATRIX > 0), "jaccard"),
    "objects": ([("a",), "b", 1, None, b"c"], px.Custom(operator.ne, objects=True)),
}

if __name__ == "__main__":
    for name, (rows, measure) in SAMPLES.items():
        index = px.Index(rows[:4], measure)
        index.add(rows[4:])
        index.remove(1)
        sample = getattr(measure, "function", None), index, rows, index.nearest(rows, 3)
        with open(f"{sys.argv[1]}_{name}.pickle", "xb") as file:
            pickle.dump(sample, file, 4)
        index.save(f"{sys.argv[1]}_{name}.proxim")
