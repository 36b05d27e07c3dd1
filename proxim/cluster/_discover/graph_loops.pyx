"""The loops over the edges of the neighbor graph.

The graph is undirected and in CSR form: the edges of node i are starts[i]:starts[i + 1] of `targets` and `weights`.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport ceil, exp, floor
from libc.stdint cimport int32_t, int64_t, uint8_t

from proxim._engine.support.union_find cimport find_root

import numpy as np

cdef enum:
    STEPS_PER_INTERRUPT_CHECK = 4096
    KERNEL_RADIUS = 4  # in bandwidths


cdef inline int check_interrupt(Py_ssize_t step) except -1 nogil:
    if step % STEPS_PER_INTERRUPT_CHECK == STEPS_PER_INTERRUPT_CHECK - 1:
        with gil:
            PyErr_CheckSignals()
    return 0


def build_edges(const int32_t[:, ::1] neighbors not None, const double[:, ::1] lengths not None,
                const double[::1] radii not None):
    """Return the starts, targets and weights of the edges between each node and its `neighbors`.

    A weight is the squared number of shared neighbors, where a node is its own neighbor, divided by the largest of the
    edge's length and its nodes' `radii`. It is doubled if both nodes list each other.
    """
    cdef Py_ssize_t node_count = neighbors.shape[0], neighbor_count = neighbors.shape[1], i, j, rank, other_rank, side
    cdef Py_ssize_t edge
    cdef int shared_count, lists_node
    cdef double weight
    cdef int32_t[::1] listed_by = np.full(node_count, -1, np.int32)
    cdef uint8_t[:, ::1] shared_counts = np.empty((node_count, neighbor_count), np.uint8)
    cdef uint8_t[:, ::1] is_mutual = np.empty((node_count, neighbor_count), np.uint8)
    cdef int64_t[::1] degrees = np.full(node_count, neighbor_count, np.int64)
    with nogil:
        for i in range(node_count):
            check_interrupt(i)
            listed_by[i] = i
            for rank in range(neighbor_count):
                listed_by[neighbors[i, rank]] = i
            for rank in range(neighbor_count):
                j, shared_count, lists_node = neighbors[i, rank], 1, 0
                for other_rank in range(neighbor_count):
                    shared_count += listed_by[neighbors[j, other_rank]] == i
                    lists_node |= neighbors[j, other_rank] == i
                shared_counts[i, rank], is_mutual[i, rank] = shared_count, lists_node
                degrees[j] += not lists_node
    starts = np.append(0, np.cumsum(degrees))
    edge_count = starts[node_count]
    arrays = np.empty(edge_count, np.int32), np.empty(edge_count)
    cdef int64_t[::1] next_edges = starts.copy()
    cdef int32_t[::1] targets = arrays[0]
    cdef double[::1] weights = arrays[1]
    with nogil:
        for i in range(node_count):
            check_interrupt(i)
            for rank in range(neighbor_count):
                j = neighbors[i, rank]
                weight = <double>shared_counts[i, rank] * shared_counts[i, rank] * (1 + is_mutual[i, rank])
                weight /= max(lengths[i, rank], radii[i], radii[j])
                for side in range(2 - is_mutual[i, rank]):
                    edge = next_edges[j if side else i]
                    next_edges[j if side else i] += 1
                    targets[edge], weights[edge] = i if side else j, weight
    return starts, *arrays


cdef class AverageLinkage:
    """Average linkage on a sparse graph, by the nearest-neighbor chain.

    The affinity of two groups is their total edge weight, divided by the product of their node counts. A group's edges
    are a linked list of its nodes' CSR rows, which `_compact_edges` overwrites with one edge per adjacent group.
    """

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] original_targets
    cdef const double[::1] original_weights
    cdef int32_t[::1] targets
    cdef double[::1] weights
    cdef int64_t[::1] heaviest_edges  # per compacted edge, the index of its heaviest original edge
    cdef int64_t[::1] stops, next_rows  # per CSR row: the end of its live edges, and the next row of the list or -1
    cdef int64_t[::1] parents, last_rows, node_counts, positions  # per group

    def __init__(self, starts, targets, weights):
        node_count = len(starts) - 1
        self.starts, self.original_targets, self.original_weights = starts, targets, weights
        self.targets, self.weights = targets.copy(), weights.copy()
        self.heaviest_edges = np.arange(len(targets), dtype=np.int64)
        self.stops, self.node_counts = starts[1:].copy(), np.ones(node_count, np.int64)
        self.next_rows, self.positions = np.full((2, node_count), -1, np.int64)
        self.parents, self.last_rows = np.tile(np.arange(node_count, dtype=np.int64), (2, 1))

    cdef void _compact_edges(self, Py_ssize_t group) noexcept nogil:
        """Remove the internal edges of `group`, sum its parallel edges, and record their `positions` by target."""
        cdef Py_ssize_t row = group, output_row = group, output = self.starts[group], edge, stop, target, position
        while row >= 0:
            stop = self.stops[row]
            for edge in range(self.starts[row], stop):
                target = find_root(self.parents, self.targets[edge])
                if target == group:
                    continue
                position = self.positions[target]
                if position >= 0:
                    self.weights[position] += self.weights[edge]
                    if self.original_weights[self.heaviest_edges[edge]] > (
                            self.original_weights[self.heaviest_edges[position]]):
                        self.heaviest_edges[position] = self.heaviest_edges[edge]
                    continue
                if output == self.starts[output_row + 1]:
                    self.stops[output_row] = output
                    output_row = self.next_rows[output_row]
                    output = self.starts[output_row]
                self.targets[output], self.weights[output] = target, self.weights[edge]
                self.heaviest_edges[output], self.positions[target] = self.heaviest_edges[edge], output
                output += 1
            row = self.next_rows[row]
        self.stops[output_row], self.next_rows[output_row], self.last_rows[group] = output, -1, output_row

    cdef Py_ssize_t _find_best_edge(self, Py_ssize_t group) noexcept nogil:
        """Return the edge from `group` to the group of the highest affinity, or -1. Ties go to the lowest group."""
        cdef Py_ssize_t row = group, best_edge = -1, edge, target
        cdef double affinity, best_affinity = -1
        self._compact_edges(group)
        while row >= 0:
            for edge in range(self.starts[row], self.stops[row]):
                target = self.targets[edge]
                self.positions[target] = -1
                affinity = self.weights[edge] / self.node_counts[target]
                if affinity > best_affinity or (affinity == best_affinity and target < self.targets[best_edge]):
                    best_edge, best_affinity = edge, affinity
            row = self.next_rows[row]
        return best_edge

    def merge_all_groups(self, const int64_t[::1] sizes not None):
        """Return, per merge: its heaviest edge, its affinity, its total weight, and the smaller sum of `sizes`."""
        cdef Py_ssize_t node_count = sizes.shape[0], merge_count = 0, depth, step = 0, start, group, other_group, edge
        cdef int64_t[::1] chain = np.empty(node_count, np.int64), group_sizes = np.array(sizes)
        cdef uint8_t[::1] is_in_chain = np.zeros(node_count, np.uint8)
        cdef int64_t[::1] edges = np.empty(node_count, np.int64), min_sizes = np.empty(node_count, np.int64)
        cdef double[::1] affinities = np.empty(node_count), cut_weights = np.empty(node_count)
        with nogil:
            for start in range(node_count):
                depth = 0
                while True:
                    step += 1
                    check_interrupt(step)
                    if not depth:
                        chain[0], depth = find_root(self.parents, start), 1
                    group = chain[depth - 1]
                    edge = self._find_best_edge(group)
                    if edge < 0:
                        break
                    other_group, is_in_chain[group] = self.targets[edge], True
                    if not is_in_chain[other_group]:
                        chain[depth] = other_group
                        depth += 1
                        continue
                    # `other_group` precedes `group` in the chain, directly unless affinities tie within rounding.
                    while is_in_chain[other_group]:
                        depth -= 1
                        is_in_chain[chain[depth]] = False
                    edges[merge_count], cut_weights[merge_count] = self.heaviest_edges[edge], self.weights[edge]
                    affinities[merge_count] = (
                        self.weights[edge] / self.node_counts[group] / self.node_counts[other_group])
                    min_sizes[merge_count] = min(group_sizes[group], group_sizes[other_group])
                    merge_count += 1
                    self.parents[other_group] = group
                    self.next_rows[self.last_rows[group]] = other_group
                    self.last_rows[group] = self.last_rows[other_group]
                    self.node_counts[group] += self.node_counts[other_group]
                    group_sizes[group] += group_sizes[other_group]
        return (np.asarray(edges[:merge_count]), np.asarray(affinities[:merge_count]),
                np.asarray(cut_weights[:merge_count]), np.asarray(min_sizes[:merge_count]))


def sum_cut_weights(graph, const int64_t[::1] nodes not None, const int64_t[::1] labels not None):
    """Return the total weight of the edges from `nodes` to nodes with other `labels`."""
    cdef const int64_t[::1] starts = graph.starts
    cdef const int32_t[::1] targets = graph.targets
    cdef const double[::1] weights = graph.weights
    cdef Py_ssize_t i, edge
    cdef double total = 0
    with nogil:
        for i in range(nodes.shape[0]):
            check_interrupt(i)
            for edge in range(starts[nodes[i]], starts[nodes[i] + 1]):
                if labels[targets[edge]] != labels[nodes[i]]:
                    total += weights[edge]
    return total


def vote_labels(graph, const int64_t[::1] nodes not None, const int64_t[::1] labels not None):
    """Return, for each of `nodes`, the most common of the `labels` of itself and its adjacent nodes.

    Negative labels do not count. A node keeps its label in a tie.
    """
    cdef const int64_t[::1] starts = graph.starts
    cdef const int32_t[::1] targets = graph.targets
    result = np.empty(nodes.shape[0], np.int64)
    cdef int64_t[::1] winners = result
    cdef int64_t[::1] votes = np.zeros(np.asarray(labels)[nodes].max() + 2, np.int64)  # label l has the index l + 1
    cdef int64_t[::1] adjacent_labels = np.empty(labels.shape[0], np.int64)
    cdef Py_ssize_t i, rank, start, degree
    cdef int64_t label, winner, max_votes
    with nogil:
        for i in range(nodes.shape[0]):
            check_interrupt(i)
            start, winner, max_votes = starts[nodes[i]], labels[nodes[i]], 1
            degree = starts[nodes[i] + 1] - start
            for rank in range(degree):
                adjacent_labels[rank] = labels[targets[start + rank]]
                max_votes += adjacent_labels[rank] == winner
            if 2 * max_votes <= degree:  # the node's own label has no majority
                for rank in range(degree):
                    votes[adjacent_labels[rank] + 1] += 1
                votes[0] = 0
                for rank in range(degree):
                    label = adjacent_labels[rank]
                    if votes[label + 1] > max_votes:
                        winner, max_votes = label, votes[label + 1]
                    votes[label + 1] = 0
            winners[i] = winner
    return result


cdef class BoundarySearch:
    """A breadth-first search from the boundary between two groups of nodes, into both groups."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] targets
    cdef const double[::1] weights
    cdef int64_t[::1] queue, hop_counts  # hop_counts is -1 for every node between two searches
    cdef Py_ssize_t queue_length
    cdef readonly Py_ssize_t edge_count  # the number of edges between the groups of the last search
    cdef readonly double cut_weight  # their total weight

    def __init__(self, graph):
        self.starts, self.targets, self.weights = graph.starts, graph.targets, graph.weights
        self.queue, self.hop_counts = np.full((2, len(graph.rows)), -1, np.int64)

    cdef inline void _visit_node(self, Py_ssize_t node, int64_t hop_count) noexcept nogil:
        if self.hop_counts[node] < 0:
            self.hop_counts[node], self.queue[self.queue_length] = hop_count, node
            self.queue_length += 1

    def find_near_nodes(self, const int64_t[::1] node_groups not None, const int64_t[::1] members not None,
                        const int64_t[::1] other_members not None, Py_ssize_t min_depth, Py_ssize_t nodes_per_hop):
        """Return the nodes near the boundary between the groups `members` and `other_members`, and their hop counts.

        The depth of the search is `min_depth`, plus 1 for every `nodes_per_hop` nodes on the boundary. The nodes are in
        order of their hop counts.
        """
        cdef Py_ssize_t i, edge, node, max_depth, member_count = members.shape[0] + other_members.shape[0]
        cdef int64_t group = node_groups[members[0]], other_group = node_groups[other_members[0]]
        self.queue_length, self.edge_count, self.cut_weight = 0, 0, 0
        with nogil:
            for i in range(members.shape[0]):
                node = members[i]
                for edge in range(self.starts[node], self.starts[node + 1]):
                    if node_groups[self.targets[edge]] == other_group:
                        self.edge_count += 1
                        self.cut_weight += self.weights[edge]
                        self._visit_node(node, 0)
                        self._visit_node(self.targets[edge], 0)
            i, max_depth = 0, min_depth + self.queue_length // nodes_per_hop
            while i < self.queue_length < member_count and self.hop_counts[self.queue[i]] < max_depth:
                node = self.queue[i]
                for edge in range(self.starts[node], self.starts[node + 1]):
                    if node_groups[self.targets[edge]] == group or node_groups[self.targets[edge]] == other_group:
                        self._visit_node(self.targets[edge], self.hop_counts[node] + 1)
                i += 1
        nodes, hop_counts = np.array(self.queue[:self.queue_length]), np.asarray(self.hop_counts)
        result = nodes, hop_counts[nodes]
        hop_counts[nodes] = -1
        return result


def compute_mean(const double[:, ::1] points not None, const int64_t[::1] nodes not None):
    """Return the mean of points[nodes], without a copy of those rows."""
    result = np.zeros(points.shape[1])
    cdef double[::1] sums = result
    cdef Py_ssize_t i, axis
    with nogil:
        for i in range(nodes.shape[0]):
            for axis in range(points.shape[1]):
                sums[axis] += points[nodes[i], axis]
    return result / nodes.shape[0]


def evaluate_quadratic(const double[:, ::1] points not None, const int64_t[::1] nodes not None,
                       const double[::1] origin not None, const double[::1] gradient not None, double curvature):
    """Return x @ gradient + curvature * x @ x for each row x of points[nodes] - origin."""
    result = np.empty(nodes.shape[0])
    cdef double[::1] values = result
    cdef Py_ssize_t i, axis
    cdef double offset, total
    with nogil:
        for i in range(nodes.shape[0]):
            total = 0
            for axis in range(points.shape[1]):
                offset = points[nodes[i], axis] - origin[axis]
                total += offset * (gradient[axis] + curvature * offset)
            values[i] = total
    return result


def estimate_densities(const double[::1] values not None, const double[::1] masses not None, Py_ssize_t point_count,
                       double bandwidth):
    """Return the Gaussian kernel sums of `values` at `point_count` evenly spaced points from 0 to 1."""
    result = np.zeros(point_count)
    cdef double[::1] densities = result
    cdef Py_ssize_t i, point
    cdef double step = 1 / (bandwidth * (point_count - 1)), radius = KERNEL_RADIUS / step, decay = exp(-step * step)
    cdef double position, first_point, last_point, offset, term, ratio
    with nogil:
        for i in range(values.shape[0]):
            position = values[i] * (point_count - 1)
            if not -radius < position < point_count - 1 + radius:
                continue
            first_point, last_point = max(ceil(position - radius), 0), min(floor(position + radius), point_count - 1)
            # The ratios of consecutive terms form a geometric sequence, so two exponentials give all the terms.
            offset = (first_point - position) * step
            term, ratio = masses[i] * exp(-offset * offset / 2), exp(-step * (offset + step / 2))
            for point in range(<Py_ssize_t>first_point, <Py_ssize_t>last_point + 1):
                densities[point] += term
                term *= ratio
                ratio *= decay
    return result
