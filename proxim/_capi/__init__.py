"""The implementation of the C API, which proxim.h and capi.pxd declare, and its Numba bindings.

A caller reaches each function through one table of function pointers, in the capsule
`proxim._core.C_API`.

- `table`: the list of the functions, from which the table and Numba's signatures are derived.
- `measure_functions`: the functions of a proxim_measure, on rows in the caller's memory.
- `rows_functions`, `search_functions`: the functions of a proxim_rows, on prepared datasets.
- `handles`: the reference counting and the encodings of a proxim_rows.
- `arguments`: argument checks, and the cause of the last error of each thread.
- `measures`, `datasets`: the Python code that creates the handles. It registers itself with the
  compiled modules when proxim is imported, so those import no layer above the engine.
- `numba_calls`, `numba_arguments`, `numba_rows`: calls through the table from Numba.
"""
