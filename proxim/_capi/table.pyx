"""The table of function pointers of the C API, and its constants for callers that cannot include proxim.h.

To add a function, define it as `cdef api` in one of the *_functions.pyx modules, append its name to
FUNCTION_NAMES, and declare it in proxim.h and capi.pxd. tests/capi/test_declarations.py checks those two files.
"""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer

from proxim._capi.header cimport (
    PROXIM_API_VERSION, PROXIM_AVERAGE, PROXIM_BITS, PROXIM_F32, PROXIM_F64, PROXIM_MAX, PROXIM_MIN, PROXIM_NO_MEMORY,
    PROXIM_RAISED, proxim_status_message,
)

# The order is part of the ABI, so names are only appended.
FUNCTION_NAMES = (
    # version 1
    "measure_new", "measure_free", "measure_width", "measure_is_similarity",
    "pair", "block", "point_to_set", "nearest",
    # version 2
    "rows_new", "rows_from", "rows_take", "rows_free",
    "rows_count", "rows_width", "rows_is_similarity", "rows_is_symmetric",
    "rows_pair", "rows_block", "rows_nearest", "rows_within", "neighbors_free",
    "rows_point_to_set", "rows_set_to_set", "rows_medoid",
    # version 3
    "rows_nearest_masked", "rows_within_masked", "rows_count_within", "rows_sum_pairwise",
)
# Each function's offset in the table, in bytes. `version` and its padding have the size of one pointer.
OFFSETS = {name: (index + 1) * sizeof(void*) for index, name in enumerate(FUNCTION_NAMES)}
# `fill_table` adds each function's address, and its C type, such as "void (proxim_rows *)".
ADDRESSES = {}
SIGNATURES = {}

FORMATS = {"f64": PROXIM_F64, "f32": PROXIM_F32, "bits": PROXIM_BITS}
AGGREGATIONS = {"min": PROXIM_MIN, "max": PROXIM_MAX, "average": PROXIM_AVERAGE}
STATUS_MESSAGES = tuple([proxim_status_message(status).decode() for status in range(PROXIM_RAISED + 1)])
NO_MEMORY = PROXIM_NO_MEMORY
RAISED = PROXIM_RAISED


cdef const proxim_api* fill_table(modules) except NULL:
    """Fill the table with the `cdef api` functions of `modules`, and return it.

    Cython exports each such function in `__pyx_capi__`, as a capsule whose name is the function's signature.
    """
    capsules = {name: capsule for module in modules for name, capsule in module.__pyx_capi__.items()}
    cdef size_t expected_size = (len(FUNCTION_NAMES) + 1) * sizeof(void*)
    if sizeof(proxim_api) != expected_size:
        raise ImportError(f"proxim_api has {sizeof(proxim_api)} bytes, but FUNCTION_NAMES needs {expected_size}")
    cdef const char* signature
    cdef void* address
    api_table.version = PROXIM_API_VERSION
    for name, offset in OFFSETS.items():
        signature = PyCapsule_GetName(capsules[name])
        address = PyCapsule_GetPointer(capsules[name], signature)
        (<void**>(<char*>&api_table + <size_t>offset))[0] = address
        ADDRESSES[name] = <size_t>address
        SIGNATURES[name] = signature.decode()
    return &api_table
