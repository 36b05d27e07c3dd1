"""The full, condensed or paired matrix of a measure, and the `Problem` that every job starts from.

Data flow: `Problem` (problem.py) reads the input into datasets, fits the measure, and has it encode
both sides. It then calls a reduction of the engine, and converts a rejected value into an error
that names the cell. matrix.py applies the matrix reduction, a tiled brute-force evaluation.
"""
