"""Reads the user's rows into datasets, and checks their values.

Data flow: `readers` turns arrays, frames, records, sparse arrays and fingerprints into a `Dataset`
(dataset.py), which has one class per storage: dense, CSR, packed bits or typed columns
(storages.py), Python objects (objects.py), or a condensed matrix (precomputed.py). A measure aligns
two datasets by column name, and asks each for numbers, bits or dictionary-encoded symbols
(symbols.py). If a kernel rejects a value, value_checks.py locates it for the error message.
result_frames.py converts results back to the user's frame library.
"""
