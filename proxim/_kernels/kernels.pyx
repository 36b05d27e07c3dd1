"""The kernels of one SIMD target and one precision, exported as a table of functions. __init__.py has the overview.

`inline` means always inlined. A loop takes its term or postprocess as a constant, so C compiles it once for each.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from cython cimport view
from libc.math cimport (
    INFINITY, M_LN10, M_LN2, M_PI, M_SQRT1_2, M_SQRT2, NAN, atan2, copysign, cos, fabs, fma, frexp, hypot, isfinite,
    isinf, isnan, ldexp, log, log10, log1p, pow, remainder, sin, sqrt,
)
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memmove, memset

from proxim._kernels.interface cimport *
from proxim._kernels.sparse_term cimport *
from proxim._kernels.views cimport *

include "simd/vector.pxi"
include "simd/views.pxi"
include "simd/math.pxi"
include "packing/load.pxi"
include "packing/impute.pxi"
include "packing/scan.pxi"
include "packing/transpose.pxi"
include "packing/transform.pxi"
include "packing/distributions.pxi"
include "packing/ranks.pxi"
include "packing/geodesic.pxi"
include "packing/periodic.pxi"
include "packing/int8.pxi"
include "packing/pack.pxi"
include "distance/terms.pxi"
include "distance/microkernel.pxi"
include "distance/bit_counts.pxi"
include "distance/integer_kernels.pxi"
include "distance/accumulate.pxi"
include "distance/unpacked.pxi"
include "distance/postprocess.pxi"
include "distance/tile.pxi"
include "distance/convert.pxi"
include "distance/single_pair.pxi"
include "fallback/vector.pxi"
include "fallback/double_double.pxi"
include "fallback/scalar.pxi"
include "fallback/norms.pxi"
include "fallback/ranges.pxi"
include "fallback/distributions.pxi"
include "fallback/geodesic.pxi"
include "fallback/periodic.pxi"
include "reduction/select.pxi"
include "reduction/sort.pxi"
include "reduction/aggregate.pxi"
include "reduction/weighted_sum.pxi"
include "reduction/moments.pxi"
include "index/kd_tree.pxi"
include "index/packet_query.pxi"
include "index/scalar_quantizer.pxi"
include "index/inverted_index.pxi"


cdef extern from *:
    const bint PROXIM_IS_BASE_TARGET  # If false, nothing refers to the floating-point kernels, so C omits them.

cdef Kernels kernels


cdef void fill_kernels() noexcept:
    kernels.item_size = sizeof(real)
    kernels.lane_count = LANES
    kernels.tile_rows = TILE_ROWS
    kernels.panel_rows = max(<int>LANES, <int>TILE_ROWS) * <int>TILE_VECTORS
    kernels.has_int8 = HAS_INT8
    kernels.quantized_product_term = CODE_PRODUCT
    kernels.pack_rows = pack_rows
    kernels.can_sum_unpacked = can_sum_unpacked
    kernels.accumulate_terms = accumulate_terms
    kernels.compute_tile = compute_tile
    kernels.compute_tile_values = compute_tile_values
    kernels.postprocess_totals = postprocess_totals
    kernels.transpose_matrix = transpose_matrix
    kernels.is_monotonic_in_total = is_monotonic_in_total
    kernels.select_totals = select_totals
    kernels.aggregate_totals = aggregate_totals
    kernels.compute_box_bounds = compute_box_bounds
    kernels.pop_nearest_box = pop_nearest_box
    kernels.quantize_rows = quantize_rows
    if IS_F64:
        kernels.add_column = add_column
        kernels.load_row = load_row
        kernels.compute_pair = compute_pair
        kernels.search_packet = search_packet
        kernels.apply_conversions = apply_conversions
        kernels.store_values = store_values
        kernels.select_values = select_values
        kernels.insert_neighbors = insert_neighbors
        kernels.select_top_k_batch = select_top_k_batch
        kernels.aggregate_rows = aggregate_rows
        kernels.aggregate_columns = aggregate_columns
        kernels.add_weighted_rows = add_weighted_rows
        kernels.add_weighted_columns = add_weighted_columns
        kernels.compute_moments = compute_moments
    else:
        kernels.add_quantized_columns = add_quantized_columns
        kernels.collect_above_threshold = collect_above_threshold
        kernels.filter_quantized_rows = filter_quantized_rows
        kernels.rank_indices = rank_indices


def install_integer_kernels(capsule):
    """Use the integer kernels of `capsule`, the `integer_table` of this module or of one that extends it."""
    global integer_kernels
    integer_kernels = (<const IntegerKernels*>PyCapsule_GetPointer(capsule, "proxim.integer_kernels"))[0]
    kernels.make_int8_params = integer_kernels.make_int8_params


fill_integer_kernels()
if PROXIM_IS_BASE_TARGET:
    fill_kernels()
table = PyCapsule_New(&kernels, "proxim.kernels", NULL)
integer_table = PyCapsule_New(&integer_kernels, "proxim.integer_kernels", NULL)


def describe_term(Term term):
    """Return whether this precision has `term`, its cost, whether it propagates NaN, and its weighted form."""
    cdef TermInfo info = get_term_info(term)
    return info.code != NO_TERM, info.cost, bool(info.flags & PROPAGATES), <Term>(info.weighted_term or term)


def get_sparse_term(Term term):
    """Return the SparseTerm of `term`, as an integer."""
    return <int>get_term_info(term).sparse_term


def describe_postprocess(Postprocess postprocess):
    """Return whether this precision has `postprocess`, and how many totals it takes."""
    return IS_F64 or has_f32_postprocess(postprocess), get_term_count(postprocess)
