from enum import IntEnum

class PairLayout(IntEnum):
    RECTANGLE = ...
    UPPER_TRIANGLE = ...
    PAIRED = ...

class Algorithm(IntEnum):
    KD_TREE = 1
    SCALAR_QUANTIZER = 2
    SORTED_QUERIES = 4
    PREPACKED = 8
    UNPACKED_SUM = 16
    BATCHED_TOP_K = 32
    TRANSPOSED = 64
    MIRRORED = 128
    PARALLEL_ON_X = 256
    PARALLEL_ON_Y = 512
    INVERTED_INDEX = 1024
    BIT_SLICED_INDEX = 2048
    PACKET_QUERY = 4096
    PCA_FILTER = 8192
    INT8_PACKING = 16384
