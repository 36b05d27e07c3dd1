"""The file of `Index.save`, whose format docs/serving.md specifies. It is imported on first use.

Data flow: snapshots.py splits the stored state of an Index into the measure and the rows, values.py
encodes both as JSON that refers to raw arrays, and container.py writes those with their checksums.
validation.py checks what is read back.

Reading imports no module and calls no function that the file names.
"""
