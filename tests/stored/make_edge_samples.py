"""Pickles objects made from input that 0.1.1 accepted and later versions read differently.

It ran once under 0.1.1, as `python make_edge_samples.py format_1_edges.pickle`, and cannot run
under a later version. Never replace that file: it proves that such pickles still load.
"""

import datetime as dt
import decimal
import pickle
import sys

import numpy as np
from make_samples import compute_sample_output

import proxim as px

NAIVE = {"at": [dt.datetime(2020, 1, day, 9) for day in (1, 2, 9)]}
ZONED = {
    "at": [
        timestamp.replace(tzinfo=dt.timezone(dt.timedelta(hours=9))) for timestamp in NAIVE["at"]
    ]
}
FEES = {"fee": ["10", "11", "110", "?"]}
DAYS = {"day": ["2020-01-01", "2020-01-02", "2020-01-09"]}
HOURS = {"hour": [dt.time(8), dt.time(9), dt.time(18)]}
PRICES = {"price": [decimal.Decimal(text) for text in ("0.1", "0.25", "7")]}
BLANK = {"note": [None, None], "a": [1, 2]}


def make_samples():
    for table in (ZONED, FEES, DAYS, HOURS, PRICES, BLANK):
        yield px.Gower.fit(table), table
        yield px.Index(table, "gower"), table
        yield px.Index(table, px.Hamming(missing="skip")), table
    for table in (HOURS, PRICES):
        yield px.Hamming.fit(table, missing="mean"), {name: [None, *v] for name, v in table.items()}
    for measure in ("gower", "hamming"):
        yield px.Index(ZONED, measure), NAIVE
        yield px.Index(NAIVE, measure), ZONED
        yield px.Index(FEES, measure), {"fee": [10]}
    with_padding_bits = px.Bits(np.array([[0x93], [0xC1], [0x70]], np.uint8), 4)
    yield px.Jaccard(), with_padding_bits
    yield px.Index(with_padding_bits, "tanimoto_similarity"), with_padding_bits
    yield px.Index(with_padding_bits, "euclidean"), [[1, 0, 0, 1]]


if __name__ == "__main__":
    with open(sys.argv[1], "xb") as file:
        pickle.dump(
            [
                (sample, rows, compute_sample_output(sample, rows).tolist())
                for sample, rows in make_samples()
            ],
            file,
            4,
        )
