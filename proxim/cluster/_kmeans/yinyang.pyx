"""The nearest center of each float32 point, by Yinyang's bounds (Ding et al., 2015) and the engine's tile kernels.

The centers are in consecutive slots, which are divided into groups. Each point keeps its slot, an upper bound on the
distance to that center, and for each group a lower bound on the distances to its other centers. When the centers move,
the triangle inequality widens the bounds by their shifts. A group is computed for a point only if its lower bound is
then within the upper bound. With one group, this is Hamerly's algorithm. For points with many features, a bound that
fails is first renewed from 8-bit codes.

The points are processed in blocks that fit in the L2 cache, one group at a time, with one point per SIMD lane:

    widen_bounds -> search_assigned_groups (tightens the upper bounds) -> search_other_groups -> store_labels

The upper bound includes a tolerance for every rounding error, including that of the measure's own values. A point with
a second center within it gets no label here, so the result never depends on the float32 arithmetic.
"""

cimport cython
from cpython.object cimport PyObject
from libc.math cimport INFINITY, sqrtf
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from proxim._engine.cpu cimport F32_KERNELS
from proxim._engine.parallel cimport (
    Worker, check_status, get_thread_count, make_worker, record_progress, report_progress, run_tasks,
)
from proxim._engine.sources.source cimport (
    EncodedDataset, get_packed_size, get_scratch_size, slice_block,
)
from proxim._engine.support.memory cimport Arena, allocate_bytes, ceil_div, release_arena, round_up
from proxim._kernels.interface cimport NO_MEMORY, RAISED, MeasureParams, PackedBlock, RawRows, Tile
from proxim._kernels.views cimport view_floats, view_int64s
from proxim.cluster._kmeans.point_codes cimport CHUNK_SIZE, Codes, PointCodes, bound_squared_distances

import numpy as np

cdef extern from * nogil:
    int32_t[::1] view_int32s "VIEW_1D"(const int32_t*, Py_ssize_t) noexcept
    float[:, ::1] view_float_matrix "VIEW_2D"(const float*, Py_ssize_t, Py_ssize_t, Py_ssize_t) noexcept

cdef enum:
    TOTALS_STRIDE = CHUNK_SIZE + 80  # The kernels write whole panels.
    GROUP_ALIGNMENT = 8  # The tile height of every SIMD target divides this.
    CENTERS_PER_PASS = 4  # the number of rows of totals in one pass of find_two_smallest
    BLOCK_BYTES = 320 * 1024
    MIN_BLOCK_SIZE = 2 * CHUNK_SIZE
    MAX_BLOCK_SIZE = 12 * CHUNK_SIZE
    MIN_WORK_PER_THREAD = 1 << 23  # in terms, if no pair is skipped
    TASKS_PER_THREAD = 4

globals()["GROUP_ALIGNMENT"] = GROUP_ALIGNMENT

cdef float ROUNDING_MARGIN = 2.0 ** -21  # It exceeds the relative error of one update of a bound.
cdef float MAX_PASSED_FRACTION = 0.5  # If codes leave more of the points to compute, a task stops using them.
cdef float MAX_GATHERED_FRACTION = 0.8  # For more of a block's points, computing all of them is faster than gathering.

cdef struct ErrorBounds:
    bint is_squared  # whether a total is the square of the distance, or else the distance itself
    float lower_factor, upper_factor  # the factors that turn a computed distance into a bound
    float total_tolerance  # the absolute tolerance of a total in an upper bound

cdef struct AssignmentJob:
    const MeasureParams* params
    const RawRows* points
    PackedBlock centers
    const Codes* point_codes  # NULL if there are no codes
    const Codes* center_codes
    PackedBlock packed_center_codes
    ErrorBounds errors
    Py_ssize_t group_size, group_count, block_size, blocks_per_task
    const float* tolerances  # [point]
    const float* center_shifts  # [slot]
    const float* group_shifts  # [group]
    const float* gaps  # [group][slot]
    const float* safe_radii  # [slot]
    const int64_t* slot_labels  # [slot]
    int32_t* slots  # [point]
    float* upper_bounds  # [point]
    float* lower_bounds  # [block][group][point of the block]
    int64_t* labels  # [point]

cdef struct Block

cdef struct Operands:  # the points and the centers in one form: as float32 values, or as codes
    const MeasureParams* params
    const PackedBlock* centers
    PackedBlock packed_block  # all points of the current block, if `row_count` is not 0
    void (*process_chunk)(Block*, const PackedBlock* chunk, const int32_t* points, Py_ssize_t group) noexcept nogil

cdef struct Block:  # the state of one task. Its arrays are indexed by a point's offset in the current block.
    const AssignmentJob* job
    Worker* worker
    int status
    Py_ssize_t start, point_count, active_count
    int32_t* slots
    float* upper_bounds
    float* lower_bounds
    float* best_totals  # the total with the point's center, or -1 if it has not been computed in this job
    float* min_lower_bounds
    int32_t* all_points  # 0, 1, 2, ...
    int32_t* active_points  # the points whose bounds do not prove their label
    int32_t* selected_points
    int32_t* group_stops  # the bucket boundaries of search_assigned_groups
    Operands values, codes
    bint uses_codes
    Py_ssize_t tested_count, passed_count  # the lower bounds that codes renewed, and those that still failed
    char* gathered_values
    void* scratch
    float* totals  # [center of a group][point of a chunk]


cdef inline float[:, ::1] view_lower_bounds(const Block* block) noexcept nogil:
    return view_float_matrix(block.lower_bounds, block.job.group_count, block.point_count, block.job.block_size)


cdef inline Py_ssize_t count_centers(const AssignmentJob* job, Py_ssize_t group) noexcept nogil:
    return min(job.group_size, job.centers.row_count - group * job.group_size)


cdef inline float compute_lower_bound(ErrorBounds errors, float total) noexcept nogil:
    return (sqrtf(total) if errors.is_squared else total) * errors.lower_factor


cdef inline float compute_upper_bound(ErrorBounds errors, float total) noexcept nogil:
    total += errors.total_tolerance
    return (sqrtf(total) if errors.is_squared else total) * errors.upper_factor


# One chunk of points against one group of centers

cdef inline void compute_totals(Block* block, const Operands* operands, const PackedBlock* chunk,
                                Py_ssize_t group) noexcept nogil:
    """Fill `block.totals`, and pad it with infinity to a multiple of CENTERS_PER_PASS centers."""
    cdef const AssignmentJob* job = block.job
    cdef Py_ssize_t center_count = count_centers(job, group), start = 0, i, j
    cdef float[:, ::1] totals = view_float_matrix(block.totals, job.group_size, CHUNK_SIZE, TOTALS_STRIDE)
    cdef Tile tile
    memset(&tile, 0, sizeof(Tile))
    tile.params, tile.y, tile.stride = operands.params, chunk[0], TOTALS_STRIDE
    while start < center_count:
        tile.x = slice_block(operands.params, F32_KERNELS, operands.centers, group * job.group_size + start,
                             min(<Py_ssize_t>F32_KERNELS.tile_rows, center_count - start))
        tile.totals = &totals[start, 0]
        F32_KERNELS.accumulate_terms(&tile)
        start += F32_KERNELS.tile_rows
    for j in range(center_count, round_up(center_count, CENTERS_PER_PASS)):
        for i in range(chunk.row_count):
            totals[j, i] = INFINITY
    block.status |= record_progress(block.worker,
                                    chunk.row_count * center_count * (operands.params.packed_feature_count + 8), 0)


cdef inline float get_smaller(float a, float b) noexcept nogil:
    return a if a < b else b


cdef inline float get_larger(float a, float b) noexcept nogil:
    """Return the maximum. The comparison differs from that of get_smaller, or C would share it and blend."""
    return b if b > a else a


cdef inline void find_two_smallest(const float[:, ::1] totals, float[::1] smallest,
                                   float[::1] second_smallest) noexcept nogil:
    """Store the two smallest values in each column of `totals`, by a tournament that C vectorizes."""
    cdef Py_ssize_t j = 0, i
    cdef float left, right, winner, runner_up
    for i in range(totals.shape[1]):
        smallest[i] = second_smallest[i] = INFINITY
    while j < totals.shape[0]:
        for i in range(totals.shape[1]):
            left, right = get_smaller(totals[j, i], totals[j + 1, i]), get_smaller(totals[j + 2, i], totals[j + 3, i])
            runner_up = get_smaller(get_larger(totals[j + 1, i], totals[j, i]),
                                    get_larger(totals[j + 3, i], totals[j + 2, i]))
            winner, runner_up = get_smaller(left, right), get_smaller(get_larger(right, left), runner_up)
            runner_up = get_smaller(get_larger(smallest[i], winner), runner_up)
            smallest[i] = get_smaller(winner, smallest[i])
            second_smallest[i] = get_smaller(runner_up, second_smallest[i])
        j += CENTERS_PER_PASS


cdef inline Py_ssize_t find_row_of_value(const float[:, ::1] totals, Py_ssize_t column, float value) noexcept nogil:
    """Return the first row in which `column` of `totals` has `value`, which it contains."""
    cdef Py_ssize_t row = 0
    while totals[row, column] != value:
        row += 1
    return row


cdef void search_chunk(Block* block, const PackedBlock* chunk, const int32_t* chunk_points,
                       Py_ssize_t group) noexcept nogil:
    """Compute the packed `chunk` of `chunk_points` against `group`, and update their slots and bounds."""
    cdef const AssignmentJob* job = block.job
    cdef ErrorBounds errors = job.errors
    cdef Py_ssize_t center_count = count_centers(job, group), group_start = group * job.group_size, n, i, offset
    cdef const int32_t[::1] points = view_int32s(chunk_points, chunk.row_count)
    cdef const float[:, ::1] totals = view_float_matrix(block.totals, round_up(center_count, CENTERS_PER_PASS),
                                                        chunk.row_count, TOTALS_STRIDE)
    cdef const float[::1] tolerances = view_floats(job.tolerances + block.start, block.point_count)
    cdef int32_t[::1] slots = view_int32s(block.slots, block.point_count)
    cdef float[::1] upper_bounds = view_floats(block.upper_bounds, block.point_count)
    cdef float[::1] best_totals = view_floats(block.best_totals, block.point_count)
    cdef float[:, ::1] lower_bounds = view_lower_bounds(block)
    cdef float smallest[CHUNK_SIZE]
    cdef float second_smallest[CHUNK_SIZE]
    cdef Py_ssize_t previous_group
    compute_totals(block, &block.values, chunk, group)
    find_two_smallest(totals, view_floats(smallest, CHUNK_SIZE), view_floats(second_smallest, CHUNK_SIZE))
    for n in range(points.shape[0]):
        i = points[n]
        offset = slots[i] - group_start
        if <size_t>offset < <size_t>center_count:
            if totals[offset, n] != smallest[n]:
                slots[i] = group_start + find_row_of_value(totals, n, smallest[n])
        elif smallest[n] < best_totals[i]:
            previous_group = slots[i] // <int32_t>job.group_size
            lower_bounds[previous_group, i] = min(lower_bounds[previous_group, i],
                                                  compute_lower_bound(errors, best_totals[i]))
            slots[i] = group_start + find_row_of_value(totals, n, smallest[n])
        else:
            lower_bounds[group, i] = compute_lower_bound(errors, smallest[n])
            continue
        best_totals[i] = smallest[n]
        upper_bounds[i] = compute_upper_bound(errors, smallest[n]) + tolerances[i]
        lower_bounds[group, i] = compute_lower_bound(errors, second_smallest[n])


cdef void bound_chunk(Block* block, const PackedBlock* chunk, const int32_t* chunk_points,
                      Py_ssize_t group) noexcept nogil:
    """Renew the lower bounds of `chunk_points` on `group` from the packed codes in `chunk`."""
    cdef const AssignmentJob* job = block.job
    cdef const int32_t[::1] points = view_int32s(chunk_points, chunk.row_count)
    cdef float[::1] lower_bounds = view_floats(block.lower_bounds + group * job.block_size, block.point_count)
    cdef float lower_factor = job.errors.lower_factor
    cdef float bounds[CHUNK_SIZE]
    cdef Py_ssize_t n
    compute_totals(block, &block.codes, chunk, group)
    bound_squared_distances(job.center_codes, group * job.group_size, count_centers(job, group),
                            job.point_codes.summaries + block.start, chunk_points, chunk.row_count, block.totals,
                            TOTALS_STRIDE, bounds)
    for n in range(points.shape[0]):
        bounds[n] = sqrtf(bounds[n]) * lower_factor
    for n in range(points.shape[0]):
        lower_bounds[points[n]] = get_larger(lower_bounds[points[n]], bounds[n])


cdef void process_all_points(Block* block, Operands* operands, Py_ssize_t group) noexcept nogil:
    cdef PackedBlock* packed = &operands.packed_block
    cdef PackedBlock chunk
    cdef Py_ssize_t start = 0
    if not packed.row_count:
        packed.start, packed.row_count = block.start, block.point_count
        F32_KERNELS.pack_rows(operands.params, packed, block.scratch, False)
    while start < block.point_count and not block.status:
        chunk = slice_block(operands.params, F32_KERNELS, packed, start,
                            min(<Py_ssize_t>CHUNK_SIZE, block.point_count - start))
        operands.process_chunk(block, &chunk, block.all_points + start, group)
        start += CHUNK_SIZE


cdef void process_points(Block* block, Operands* operands, const int32_t* selection, Py_ssize_t point_count,
                         Py_ssize_t group) noexcept nogil:
    """Compute `group` for the `point_count` points in `selection`, and possibly for the others."""
    if point_count > MAX_GATHERED_FRACTION * block.point_count:
        process_all_points(block, operands, group)
        return
    cdef const int32_t[::1] points = view_int32s(selection, point_count)
    cdef int64_t row_indices[CHUNK_SIZE]
    cdef RawRows rows = operands.packed_block.rows[0]
    cdef PackedBlock chunk = PackedBlock(&rows, 0, 0, block.gathered_values, NULL, 0)
    cdef Py_ssize_t start = 0, n
    rows.row_indices = row_indices
    while start < point_count and not block.status:
        chunk.row_count = rows.row_count = min(<Py_ssize_t>CHUNK_SIZE, point_count - start)
        for n in range(chunk.row_count):
            row_indices[n] = block.start + points[start + n]
        F32_KERNELS.pack_rows(operands.params, &chunk, block.scratch, False)
        operands.process_chunk(block, &chunk, selection + start, group)
        start += CHUNK_SIZE


# One block of points

cdef void find_min_lower_bounds(Block* block) noexcept nogil:
    cdef const float[:, ::1] lower_bounds = view_lower_bounds(block)
    cdef float[::1] minima = view_floats(block.min_lower_bounds, block.point_count)
    cdef Py_ssize_t group, i
    for i in range(minima.shape[0]):
        minima[i] = lower_bounds[0, i]
    for group in range(1, lower_bounds.shape[0]):
        for i in range(minima.shape[0]):
            minima[i] = get_smaller(lower_bounds[group, i], minima[i])


cdef void widen_bounds(Block* block) noexcept nogil:
    """Apply the shifts of the centers to the bounds, and list the active points."""
    cdef const AssignmentJob* job = block.job
    cdef const float[::1] center_shifts = view_floats(job.center_shifts, job.centers.row_count)
    cdef const float[::1] group_shifts = view_floats(job.group_shifts, job.group_count)
    cdef const float[::1] safe_radii = view_floats(job.safe_radii, job.centers.row_count)
    cdef const float[::1] min_lower_bounds = view_floats(block.min_lower_bounds, block.point_count)
    cdef const int32_t[::1] slots = view_int32s(block.slots, block.point_count)
    cdef float[::1] upper_bounds = view_floats(block.upper_bounds, block.point_count)
    cdef float[::1] best_totals = view_floats(block.best_totals, block.point_count)
    cdef float[:, ::1] lower_bounds = view_lower_bounds(block)
    cdef int32_t[::1] active_points = view_int32s(block.active_points, block.point_count)
    cdef float lower_factor = 1 - ROUNDING_MARGIN, upper_factor = 1 + ROUNDING_MARGIN, shift, upper_bound
    cdef Py_ssize_t active_count = 0, group, i
    for group in range(job.group_count):
        shift = group_shifts[group]
        for i in range(slots.shape[0]):
            lower_bounds[group, i] = (lower_bounds[group, i] - shift) * lower_factor
    for i in range(slots.shape[0]):
        best_totals[i] = -1
    find_min_lower_bounds(block)
    for i in range(slots.shape[0]):
        upper_bound = (upper_bounds[i] + center_shifts[slots[i]]) * upper_factor
        upper_bounds[i] = upper_bound
        active_points[active_count] = i
        active_count += get_larger(min_lower_bounds[i], safe_radii[slots[i]]) <= upper_bound
    block.active_count = active_count


cdef void search_assigned_groups(Block* block) noexcept nogil:
    """Compute the group of its assigned center for each active point, after a counting sort by that group."""
    cdef const AssignmentJob* job = block.job
    if job.group_count == 1:
        process_points(block, &block.values, block.active_points, block.active_count, 0)
        return
    cdef const int32_t[::1] slots = view_int32s(block.slots, block.point_count)
    cdef const int32_t[::1] active_points = view_int32s(block.active_points, block.active_count)
    cdef int32_t[::1] sorted_points = view_int32s(block.selected_points, block.active_count)
    cdef int32_t[::1] stops = view_int32s(block.group_stops, job.group_count + 1)
    cdef double inverse_size = 1.0 / job.group_size  # A multiplication is several times faster than a division.
    cdef Py_ssize_t start = 0, group, n
    memset(&stops[0], 0, stops.shape[0] * sizeof(int32_t))
    for n in range(active_points.shape[0]):
        stops[<Py_ssize_t>((slots[active_points[n]] + 0.5) * inverse_size) + 1] += 1
    for group in range(job.group_count):
        stops[group + 1] += stops[group]
    for n in range(active_points.shape[0]):
        group = <Py_ssize_t>((slots[active_points[n]] + 0.5) * inverse_size)
        sorted_points[stops[group]] = active_points[n]
        stops[group] += 1
    for group in range(job.group_count):
        process_points(block, &block.values, block.selected_points + start, stops[group] - start, group)
        start = stops[group]


cdef void search_other_group(Block* block, Py_ssize_t group) noexcept nogil:
    """Compute `group` for the active points of other groups for which it may have a nearer center.

    The gap from a point's center to the group, less the upper bound, is a second lower bound.
    """
    cdef const AssignmentJob* job = block.job
    cdef const float[::1] gaps = view_floats(job.gaps + group * job.centers.row_count, job.centers.row_count)
    cdef const float[::1] upper_bounds = view_floats(block.upper_bounds, block.point_count)
    cdef const int32_t[::1] slots = view_int32s(block.slots, block.point_count)
    cdef const int32_t[::1] active_points = view_int32s(block.active_points, block.active_count)
    cdef float[::1] lower_bounds = view_floats(block.lower_bounds + group * job.block_size, block.point_count)
    cdef int32_t[::1] points = view_int32s(block.selected_points, block.active_count)
    cdef Py_ssize_t group_start = group * job.group_size, candidate_count = 0, point_count = 0, n, i
    cdef size_t group_size = job.group_size
    cdef float lower_bound
    for n in range(active_points.shape[0]):
        i = active_points[n]
        points[candidate_count] = i
        candidate_count += lower_bounds[i] <= upper_bounds[i]
    for n in range(candidate_count):
        i = points[n]
        lower_bound = get_larger(lower_bounds[i], gaps[slots[i]] - upper_bounds[i])
        lower_bounds[i] = lower_bound
        points[point_count] = i
        point_count += (lower_bound <= upper_bounds[i]) & (<size_t>(slots[i] - group_start) >= group_size)
    if block.uses_codes:
        process_points(block, &block.codes, block.selected_points, point_count, group)
        candidate_count, point_count = point_count, 0
        for n in range(candidate_count):
            i = points[n]
            points[point_count] = i
            point_count += lower_bounds[i] <= upper_bounds[i]
        block.tested_count += candidate_count
        block.passed_count += point_count
    process_points(block, &block.values, block.selected_points, point_count, group)


cdef void store_labels(Block* block) noexcept nogil:
    """Store the label of each point, or -1 if it has a tolerance of NaN or a second center within its upper bound."""
    cdef const AssignmentJob* job = block.job
    cdef const int64_t[::1] slot_labels = view_int64s(job.slot_labels, job.centers.row_count)
    cdef const float[::1] upper_bounds = view_floats(block.upper_bounds, block.point_count)
    cdef const float[::1] min_lower_bounds = view_floats(block.min_lower_bounds, block.point_count)
    cdef const float[::1] safe_radii = view_floats(job.safe_radii, job.centers.row_count)
    cdef const int32_t[::1] slots = view_int32s(block.slots, block.point_count)
    cdef int64_t[::1] labels = view_int64s(job.labels + block.start, block.point_count)
    cdef Py_ssize_t i
    find_min_lower_bounds(block)
    for i in range(labels.shape[0]):
        labels[i] = slot_labels[slots[i]] if get_larger(min_lower_bounds[i],
                                                        safe_radii[slots[i]]) > upper_bounds[i] else -1


cdef void assign_block(Block* block, Py_ssize_t block_index) noexcept nogil:
    cdef const AssignmentJob* job = block.job
    cdef Py_ssize_t group
    block.start = block_index * job.block_size
    block.point_count = min(job.block_size, job.points.row_count - block.start)
    block.slots, block.upper_bounds = job.slots + block.start, job.upper_bounds + block.start
    block.lower_bounds = job.lower_bounds + block.start * job.group_count
    block.values.packed_block.row_count = block.codes.packed_block.row_count = 0
    widen_bounds(block)
    search_assigned_groups(block)
    if job.group_count > 1:
        for group in range(job.group_count):
            search_other_group(block, group)
    store_labels(block)
    if block.passed_count > MAX_PASSED_FRACTION * block.tested_count:
        block.uses_codes = False
    if not block.status:
        block.status = record_progress(block.worker, 16 * block.point_count * job.group_count,
                                       block.point_count * job.centers.row_count)


cdef PackedBlock allocate_block(const MeasureParams* params, const RawRows* rows, Py_ssize_t capacity,
                                Arena* arena) noexcept nogil:
    """Return an empty block with memory for `capacity` of the `rows`. `arena` records a failed allocation."""
    cdef char* values = <char*>allocate_bytes(arena, get_packed_size(params, F32_KERNELS, capacity))
    return PackedBlock(rows, 0, 0, values, NULL, 0)


cdef PackedBlock pack_all_rows(const MeasureParams* params, const RawRows* rows, Arena* arena) noexcept nogil:
    cdef PackedBlock block = allocate_block(params, rows, rows.row_count, arena)
    cdef void* scratch = allocate_bytes(arena, get_scratch_size(params, F32_KERNELS))
    block.row_count = rows.row_count
    if not arena.has_failed:
        F32_KERNELS.pack_rows(params, &block, scratch, False)
    return block


cdef int init_block(Block* block, const AssignmentJob* job, Arena* arena, Worker* worker) noexcept nogil:
    cdef Py_ssize_t block_size = job.block_size, i
    block.job, block.worker, block.status = job, worker, 0
    block.best_totals = <float*>allocate_bytes(arena, block_size * sizeof(float))
    block.min_lower_bounds = <float*>allocate_bytes(arena, block_size * sizeof(float))
    block.all_points = <int32_t*>allocate_bytes(arena, block_size * sizeof(int32_t))
    block.active_points = <int32_t*>allocate_bytes(arena, block_size * sizeof(int32_t))
    block.selected_points = <int32_t*>allocate_bytes(arena, block_size * sizeof(int32_t))
    block.group_stops = <int32_t*>allocate_bytes(arena, (job.group_count + 1) * sizeof(int32_t))
    block.values = Operands(job.params, &job.centers, allocate_block(job.params, job.points, block_size, arena),
                            search_chunk)
    block.uses_codes, block.tested_count, block.passed_count = job.point_codes != NULL, 0, 0
    if block.uses_codes:
        block.codes = Operands(&job.point_codes.params, &job.packed_center_codes,
                               allocate_block(&job.point_codes.params, &job.point_codes.words, block_size, arena),
                               bound_chunk)
    block.gathered_values = <char*>allocate_bytes(arena, get_packed_size(job.params, F32_KERNELS, CHUNK_SIZE))
    block.scratch = allocate_bytes(arena, get_scratch_size(job.params, F32_KERNELS))
    block.totals = <float*>allocate_bytes(arena, job.group_size * TOTALS_STRIDE * sizeof(float))
    if arena.has_failed:
        return NO_MEMORY
    for i in range(block_size):
        block.all_points[i] = i
    return 0


cdef int run_assignment_task(void* context, Py_ssize_t task_index, Worker* worker) noexcept nogil:
    cdef const AssignmentJob* job = <const AssignmentJob*>context
    cdef Py_ssize_t block_index = task_index * job.blocks_per_task
    cdef Py_ssize_t stop = min(block_index + job.blocks_per_task, ceil_div(job.points.row_count, job.block_size))
    cdef Arena arena = Arena(NULL, False)
    cdef Block block
    block.status = init_block(&block, job, &arena, worker)
    while block_index < stop and not block.status:
        assign_block(&block, block_index)
        block_index += 1
    release_arena(&arena)
    return block.status


cdef int run_assignment_job(AssignmentJob* job, const RawRows* center_rows, Arena* arena,
                            Worker* worker) noexcept nogil:
    job.centers = pack_all_rows(job.params, center_rows, arena)
    if job.point_codes:
        job.packed_center_codes = pack_all_rows(&job.center_codes.params, &job.center_codes.words, arena)
    if arena.has_failed:
        return NO_MEMORY
    cdef Py_ssize_t block_count = ceil_div(job.points.row_count, job.block_size)
    cdef double work = <double>job.points.row_count * center_rows.row_count * job.params.packed_feature_count
    cdef int thread_count = get_thread_count(worker, <Py_ssize_t>min(work / <int>MIN_WORK_PER_THREAD, block_count))
    if thread_count < 0:
        return RAISED
    job.blocks_per_task = ceil_div(block_count, 1 if thread_count == 1 else TASKS_PER_THREAD * thread_count)
    return run_tasks(worker, run_assignment_task, job, ceil_div(block_count, job.blocks_per_task), thread_count)


@cython.final
cdef class YinyangBounds:
    """The bounds of `points`, which are C-contiguous float32 rows under SqEuclidean or Manhattan.

    Parameters
    ----------
    tolerances
        The absolute tolerance in each point's upper bound, or NaN if the point must never get a label.
    errors
        A dict of the fields of ErrorBounds.
    slot_labels
        The label of the center in each slot.
    group_size
        The number of slots per group, a multiple of GROUP_ALIGNMENT.
    point_codes
        The codes of `points`, or None.
    """

    cdef AssignmentJob job
    cdef EncodedDataset points
    cdef Py_ssize_t center_count
    cdef tuple arrays  # the owners of the memory that `job` points to

    def __init__(self, EncodedDataset points not None, const float[::1] tolerances not None, ErrorBounds errors,
                 const int64_t[::1] slot_labels not None, Py_ssize_t group_size, PointCodes point_codes):
        cdef Py_ssize_t point_count = len(points), group_count = ceil_div(slot_labels.shape[0], group_size)
        cdef Py_ssize_t block_size = BLOCK_BYTES // (points.params.feature_count * (4 if point_codes is None else 1))
        block_size = min(max(block_size // CHUNK_SIZE * CHUNK_SIZE, MIN_BLOCK_SIZE), MAX_BLOCK_SIZE)
        cdef int32_t[::1] slots = np.zeros(point_count, np.int32)
        cdef float[::1] upper_bounds = np.add(tolerances, np.float32(np.inf))
        cdef float[::1] lower_bounds = np.zeros(round_up(point_count, block_size) * group_count, np.float32)
        self.points, self.center_count = points, slot_labels.shape[0]
        self.arrays = tolerances, slot_labels, slots, upper_bounds, lower_bounds, point_codes
        self.job.point_codes = NULL if point_codes is None else &point_codes.codes
        self.job.params, self.job.points, self.job.errors = &points.params, &points.source.rows, errors
        self.job.group_size, self.job.group_count, self.job.block_size = group_size, group_count, block_size
        self.job.tolerances, self.job.slot_labels = &tolerances[0], &slot_labels[0]
        self.job.slots, self.job.upper_bounds, self.job.lower_bounds = &slots[0], &upper_bounds[0], &lower_bounds[0]

    def assign_points(self, EncodedDataset centers not None, const float[::1] center_shifts not None,
                      const float[:, ::1] gaps not None, PointCodes center_codes, scheduler):
        """Return the label of each point's nearest center, or -1 where that is not certain.

        Parameters
        ----------
        centers
            The center in each slot.
        center_shifts
            An upper bound on the distance that each center has moved since the previous call.
        gaps
            Shape (groups, slots): a lower bound on the distance from each center to the other centers of each group.
        center_codes
            The codes of `centers`, or None to use no codes.
        """
        cdef AssignmentJob job = self.job
        shapes = len(centers), center_shifts.shape[0], gaps.shape[1], gaps.shape[0]
        if shapes != (self.center_count, self.center_count, self.center_count, job.group_count):
            raise ValueError(f"the shapes {shapes} do not match {self.center_count} slots in {job.group_count} groups")
        cdef const float[::1] group_shifts = np.maximum.reduceat(center_shifts,
                                                                 range(0, self.center_count, job.group_size))
        # Within half the distance to the nearest other center, a center is the nearest.
        cdef const float[::1] safe_radii = np.min(gaps, axis=0) / 2
        if center_codes is None:
            job.point_codes = NULL
        else:
            job.center_codes = &center_codes.codes
        result = np.empty(len(self.points), np.int64)
        cdef int64_t[::1] labels = result
        job.center_shifts, job.group_shifts = &center_shifts[0], &group_shifts[0]
        job.gaps, job.safe_radii, job.labels = &gaps[0, 0], &safe_radii[0], &labels[0]
        cdef Worker worker = make_worker(<PyObject*>scheduler)
        cdef Arena arena = Arena(NULL, False)
        cdef int status
        with nogil:
            status = run_assignment_job(&job, &centers.source.rows, &arena, &worker)
            release_arena(&arena)
        check_status(status)
        report_progress(&worker)
        return result
