"""Converts each supported kind of input to a dataset.

dispatch.py has the entry points. containers.py selects the reader by the type of the input: arrays
and tensors (arrays.py), frames (frames.py), counters (counts.py) or packed bits (fingerprints.py).
"""
