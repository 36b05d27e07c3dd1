from proxim._data.columns import Array
from proxim.cluster._discover.neighbor_graph import NeighborGraph

def build_edges(neighbors: Array, lengths: Array, radii: Array) -> tuple[Array, Array, Array]: ...

class AverageLinkage:
    def __init__(self, starts: Array, targets: Array, weights: Array) -> None: ...
    def merge_all_groups(self, sizes: Array) -> tuple[Array, Array, Array, Array]: ...

def sum_cut_weights(graph: NeighborGraph, nodes: Array, labels: Array) -> float: ...
def vote_labels(graph: NeighborGraph, nodes: Array, labels: Array) -> Array: ...

class BoundarySearch:
    edge_count: int
    cut_weight: float
    def __init__(self, graph: NeighborGraph) -> None: ...
    def find_near_nodes(
        self,
        node_groups: Array,
        members: Array,
        other_group: int,
        min_depth: int,
        nodes_per_hop: int,
    ) -> tuple[Array, Array]: ...

def estimate_densities(
    values: Array, masses: Array, point_count: int, bandwidth: float
) -> Array: ...
