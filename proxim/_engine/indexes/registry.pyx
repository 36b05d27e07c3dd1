"""The list of all indexes. No other module outside an index's directory names that index."""

from proxim._engine.indexes.bit_sliced.index cimport BIT_SLICED_INDEX
from proxim._engine.indexes.brute_force.index cimport DENSE_BRUTE_FORCE, SPARSE_BRUTE_FORCE
from proxim._engine.indexes.inverted_index.index cimport INVERTED_INDEX
from proxim._engine.indexes.kd_tree.index cimport KD_TREE
from proxim._engine.indexes.metric_tree.index cimport METRIC_TREE
from proxim._engine.indexes.scalar_quantizer.index cimport SCALAR_QUANTIZER


cdef int register_index(const IndexType* index) except -1:
    global INDEX_COUNT
    if INDEX_COUNT == MAX_INDEX_COUNT:
        raise OverflowError(f"cannot register {index.name.decode()}: MAX_INDEX_COUNT is {MAX_INDEX_COUNT}")
    INDEXES[INDEX_COUNT] = index
    INDEX_COUNT += 1
    return 0


def list_indexes():
    """Return a dict from the name of each index to the names of its variants, in the order of registration."""
    return {INDEXES[i].name.decode(): tuple(INDEXES[i].variant_names.decode().split()) for i in range(INDEX_COUNT)}


# Among indexes of equal cost, and among forced ones, the planner chooses the first.
register_index(&KD_TREE)
register_index(&METRIC_TREE)
register_index(&BIT_SLICED_INDEX)
register_index(&SCALAR_QUANTIZER)
register_index(&INVERTED_INDEX)
register_index(&SPARSE_BRUTE_FORCE)
register_index(&DENSE_BRUTE_FORCE)
