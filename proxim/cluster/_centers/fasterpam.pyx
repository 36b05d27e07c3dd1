"""Schubert and Rousseeuw's FasterPAM: a set of medoids that improves by eager swaps. Smaller values are closer.

The loss is the sum, over the rows that are not medoids, of the value to the nearest medoid, so a row's value with
itself is never used. The two nearest medoids of each row are cached. After a candidate is swapped in, a row costs
min(value, nearest) if its nearest medoid is kept, and min(value, second nearest) if that medoid is removed. Summing
both by cluster, in one pass over the candidate's values, gives the loss of its swap with every medoid.
"""

from cython cimport floating
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t

import numpy as np

cdef enum:
    NEAREST = 0  # the columns of `nearest_values` and `nearest_slots`
    SECOND = 1
    IF_KEPT = 0  # the columns of `bin_sums`
    IF_REMOVED = 1
    MIN_BIN_COUNT = 64

# Two losses tie if they differ by at most this fraction of the sum of their terms' magnitudes.
# It equals the relative accuracy of one value.
cdef double RELATIVE_TOLERANCE = 1e-12


cdef inline double select_min(double a, double b) noexcept nogil:
    return a if a < b else b


cdef class Medoids:
    """The current medoids, one per slot. Fill every slot with `add_medoid` before calling `apply_first_swap`.

    `slot_values` is a buffer for each slot's values to all rows, and `ranks` orders the rows for breaking ties.
    """

    cdef readonly double loss, tolerance
    cdef readonly object rows
    cdef int64_t[::1] medoid_rows  # a view of `rows`
    cdef bint has_overflowed
    cdef double max_value  # replaces infinity, and can be summed over all rows
    cdef double min_loss  # the lowest loss so far; comparing swaps with it prevents cycles
    cdef Py_ssize_t row_count, slot_count, bins_per_slot
    cdef const int64_t[::1] ranks
    cdef unsigned char[::1] is_medoid
    cdef double[:, ::1] slot_values, nearest_values, bin_sums
    cdef int64_t[:, ::1] nearest_slots
    cdef int64_t[::1] row_bins  # each row's index in `bin_sums`; the last bin is discarded
    cdef double[::1] flat_nearest_values, flat_bin_sums  # with a constant stride, a row's two sums are one SIMD vector
    cdef double[::1] removal_costs  # per slot, the increase in loss if its medoid is removed

    def __init__(self, double[:, ::1] slot_values, const int64_t[::1] ranks):
        self.slot_values, self.ranks = slot_values, ranks
        self.slot_count, self.row_count = slot_values.shape[0], slot_values.shape[1]
        self.max_value = DBL_MAX / (4 * self.row_count)
        # With few slots, each gets several bins, so that consecutive additions do not depend on each other.
        self.bins_per_slot = 1
        while self.bins_per_slot * self.slot_count < MIN_BIN_COUNT:
            self.bins_per_slot *= 2
        self.medoid_rows = self.rows = np.zeros(self.slot_count, np.int64)
        self.is_medoid = np.zeros(self.row_count, np.uint8)
        self.nearest_values = np.full((self.row_count, 2), self.max_value)
        self.nearest_slots = np.zeros((self.row_count, 2), np.int64)
        self.row_bins = np.zeros(self.row_count, np.int64)
        self.bin_sums = np.zeros((self.slot_count * self.bins_per_slot + 1, 2))
        self.flat_nearest_values = np.ravel(self.nearest_values)
        self.flat_bin_sums = np.ravel(self.bin_sums)
        self.removal_costs = np.empty(self.slot_count)

    def add_medoid(self, Py_ssize_t slot, Py_ssize_t row, const floating[::1] values):
        """Make `row`, with these `values` to all rows, the medoid of `slot`, which is the next empty slot."""
        cdef Py_ssize_t other_row
        with nogil:
            store_medoid(self, slot, row, values)
            for other_row in range(self.row_count):
                self.update_nearest_slots(other_row, slot)
            self.update_loss()
            self.min_loss = self.loss

    def compute_addition_losses(self, const floating[:, ::1] chunk, Py_ssize_t start, double[::1] losses):
        """Set losses[row] to the loss with `row` as one more medoid, for each row of `chunk`, counted from `start`."""
        cdef Py_ssize_t row, bin_index
        with nogil:
            for row in range(start, start + chunk.shape[0]):
                accumulate_bin_sums(self, row, chunk[row - start])
                losses[row] = 0
                for bin_index in range(self.bin_sums.shape[0] - 1):
                    losses[row] += self.bin_sums[bin_index, IF_KEPT]

    def apply_first_swap(self, const floating[:, ::1] chunk, Py_ssize_t start):
        """Swap in the first row of `chunk`, counted from `start`, that `choose_slot` accepts. Return it, or -1."""
        cdef Py_ssize_t row, slot, swapped_row = -1
        with nogil:
            for row in range(start, start + chunk.shape[0]):
                if self.is_medoid[row]:
                    continue
                accumulate_bin_sums(self, row, chunk[row - start])
                slot = choose_slot(self, row, chunk[row - start])
                if slot < 0:
                    continue
                self.is_medoid[self.medoid_rows[slot]] = False
                store_medoid(self, slot, row, chunk[row - start])
                self.reassign_rows(slot)
                self.update_loss()
                swapped_row = row
                break
        return swapped_row

    cdef inline void update_nearest_slots(self, Py_ssize_t row, Py_ssize_t slot) noexcept nogil:
        """Insert `slot` into the two nearest slots of `row`, if it is closer than either."""
        cdef double value = self.slot_values[slot, row]
        if value < self.nearest_values[row, NEAREST]:
            self.nearest_values[row, SECOND] = self.nearest_values[row, NEAREST]
            self.nearest_slots[row, SECOND] = self.nearest_slots[row, NEAREST]
            self.nearest_values[row, NEAREST], self.nearest_slots[row, NEAREST] = value, slot
        elif value < self.nearest_values[row, SECOND]:
            self.nearest_values[row, SECOND], self.nearest_slots[row, SECOND] = value, slot

    cdef void reassign_rows(self, Py_ssize_t slot) noexcept nogil:
        """Update `nearest_slots` after a swap in `slot`. Only rows that had `slot` there may rescan all slots."""
        cdef Py_ssize_t row, other_slot
        cdef double second_value
        for row in range(self.row_count):
            if self.nearest_slots[row, NEAREST] != slot and self.nearest_slots[row, SECOND] != slot:
                self.update_nearest_slots(row, slot)
                continue
            second_value = self.nearest_values[row, SECOND]
            if self.slot_values[slot, row] <= second_value < self.max_value:
                if self.nearest_slots[row, NEAREST] == slot:
                    self.nearest_values[row, NEAREST] = second_value
                    self.nearest_slots[row, NEAREST] = self.nearest_slots[row, SECOND]
                self.nearest_values[row, SECOND] = self.max_value
                self.update_nearest_slots(row, slot)
            else:
                self.nearest_values[row, NEAREST] = self.nearest_values[row, SECOND] = self.max_value
                for other_slot in range(self.slot_count):
                    self.update_nearest_slots(row, other_slot)

    cdef void update_loss(self) noexcept nogil:
        """Recompute `loss`, `tolerance` and `row_bins` from each row's nearest medoid."""
        cdef Py_ssize_t row
        cdef double loss = 0, magnitude = 0
        for row in range(self.row_count):
            if self.is_medoid[row]:
                self.row_bins[row] = self.bin_sums.shape[0] - 1
                continue
            self.row_bins[row] = (self.nearest_slots[row, NEAREST] * self.bins_per_slot
                                  + (row & (self.bins_per_slot - 1)))
            loss += self.nearest_values[row, NEAREST]
            magnitude += fabs(self.nearest_values[row, NEAREST])
        self.loss, self.tolerance = loss, RELATIVE_TOLERANCE * magnitude

    @property
    def is_finite(self):
        """Return whether no sum has overflowed, and no term of `loss` is a replaced infinity."""
        return not self.has_overflowed and fabs(self.loss) < self.max_value


cdef void store_medoid(Medoids medoids, Py_ssize_t slot, Py_ssize_t row, const floating[::1] values) noexcept nogil:
    cdef double[::1] slot_values = medoids.slot_values[slot]
    cdef Py_ssize_t other_row
    for other_row in range(values.shape[0]):
        slot_values[other_row] = values[other_row]
    slot_values[row] = INFINITY  # So `nearest_slots` holds the slot that `row` joins if it is swapped out.
    medoids.medoid_rows[slot] = row
    medoids.is_medoid[row] = True


cdef void accumulate_bin_sums(Medoids medoids, Py_ssize_t candidate, const floating[::1] values) noexcept nogil:
    """Fill `bin_sums` with the rows' costs after `candidate`, with these `values` to all rows, is swapped in."""
    cdef double[::1] sums = medoids.flat_bin_sums
    cdef const double[::1] nearest_values = medoids.flat_nearest_values
    cdef int64_t[::1] row_bins = medoids.row_bins
    cdef int64_t candidate_bin = row_bins[candidate]
    cdef Py_ssize_t row, offset
    cdef double value, sum_if_kept, sum_if_removed
    for offset in range(sums.shape[0]):
        sums[offset] = 0
    row_bins[candidate] = medoids.bin_sums.shape[0] - 1
    for row in range(values.shape[0]):
        value, offset = values[row], 2 * row_bins[row]
        sum_if_kept = sums[offset + IF_KEPT] + select_min(nearest_values[2 * row + NEAREST], value)
        sum_if_removed = sums[offset + IF_REMOVED] + select_min(nearest_values[2 * row + SECOND], value)
        sums[offset + IF_KEPT], sums[offset + IF_REMOVED] = sum_if_kept, sum_if_removed
    row_bins[candidate] = candidate_bin


cdef Py_ssize_t choose_slot(Medoids medoids, Py_ssize_t candidate, const floating[::1] values) noexcept nogil:
    """Return the slot whose swap with `candidate` lowers the loss most, or -1 if no swap is an improvement.

    If the best swap ties with `min_loss`, return the tied slot whose row has the highest rank, provided that this
    exceeds the rank of `candidate`.
    """
    cdef Py_ssize_t slot, bin_index, row, best_slot = 0
    cdef double base_loss = 0, removal_cost, min_removal_cost = INFINITY
    cdef int64_t max_rank = medoids.ranks[candidate]
    for slot in range(medoids.slot_count):
        row = medoids.medoid_rows[slot]
        removal_cost = select_min(medoids.nearest_values[row, NEAREST], values[row])
        for bin_index in range(slot * medoids.bins_per_slot, (slot + 1) * medoids.bins_per_slot):
            base_loss += medoids.bin_sums[bin_index, IF_KEPT]
            removal_cost += medoids.bin_sums[bin_index, IF_REMOVED] - medoids.bin_sums[bin_index, IF_KEPT]
        medoids.removal_costs[slot] = removal_cost
        if removal_cost < min_removal_cost:
            min_removal_cost, best_slot = removal_cost, slot
    cdef double new_loss = base_loss + min_removal_cost, max_tied_loss = medoids.min_loss + medoids.tolerance
    if not new_loss > -medoids.max_value:
        medoids.has_overflowed = True
        return -1
    if new_loss < medoids.min_loss - medoids.tolerance:
        medoids.min_loss = new_loss
        return best_slot
    if not new_loss <= max_tied_loss:
        return -1
    best_slot = -1
    for slot in range(medoids.slot_count):
        row = medoids.medoid_rows[slot]
        if base_loss + medoids.removal_costs[slot] <= max_tied_loss and medoids.ranks[row] > max_rank:
            max_rank, best_slot = medoids.ranks[row], slot
    return best_slot
