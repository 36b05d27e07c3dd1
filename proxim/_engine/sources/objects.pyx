"""A source whose values come from calling a Python function on pairs of arbitrary objects."""

from cpython.object cimport PyObject

from proxim._engine.measure.compiled_measure cimport CompiledMeasure, convert_callback_result
from proxim._engine.sources.external_values cimport convert_tile_values, get_item_index, view_tile_values
from proxim._engine.sources.source cimport EncodedDataset, Source
from proxim._kernels.interface cimport RAISED, Tile

# A call through this type does not propagate an exception: it stays set, and the result is -1.
ctypedef int (*UncheckedTileFunction)(const Source*, const Source*, Tile*) noexcept nogil


cdef int call_on_object_pairs(const Source* x, const Source* y, Tile* tile) except -1 with gil:
    """Fill `tile.values` with the results of the measure's function."""
    cdef list x_objects = <list>x.context, y_objects = <list>y.context
    cdef object function = <object>tile.params.context
    cdef double[:, ::1] values = view_tile_values(tile)
    cdef Py_ssize_t i, j
    for i in range(values.shape[0]):
        for j in range(values.shape[1]):
            x_object = x_objects[get_item_index(&tile.x, j if tile.is_paired else i)]
            y_object = y_objects[get_item_index(&tile.y, j)]
            values[i, j] = convert_callback_result(function(y_object, x_object) if tile.params.is_swapped
                                                   else function(x_object, y_object))
    return 0


cdef void evaluate_object_tile(const Source* x, const Source* y, Tile* tile) noexcept nogil:
    """Fill `tile.values`. If the function raises, set `tile.status` to RAISED, and leave the exception set."""
    if not tile.status and (<UncheckedTileFunction>call_on_object_pairs)(x, y, tile):
        tile.status = RAISED
    convert_tile_values(tile)


def encode_objects(CompiledMeasure compiled_measure, bint is_f32, item_indices, list objects not None):
    """Return a dataset of the `objects` at `item_indices`, which is a contiguous column of int64."""
    cdef EncodedDataset dataset = EncodedDataset(compiled_measure, item_indices, 1, is_f32)
    dataset.context_owner = objects
    dataset.source.evaluate, dataset.source.context = evaluate_object_tile, <PyObject*>objects
    return dataset
