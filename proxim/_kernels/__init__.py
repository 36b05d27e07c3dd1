"""The SIMD kernels, which compute the values of pairs of rows and reduce them.

kernels.pyx includes the directories below, and is compiled once per SIMD target and precision. The
engine calls it through the table of functions that interface.pxd declares. A target that adds only
integer instructions compiles only the table in distance/integer_kernels.pxi.

Data flow and algorithms, by directory:

- packing/ loads and transforms rows, and transposes them so that each SIMD lane holds one row.
- distance/ sums a term over the features in a register-blocked microkernel, as in a BLAS matrix
  multiplication, and then postprocesses the totals into values.
- fallback/ recomputes the pairs that a guard against overflow, underflow or cancellation has
  rejected, with rescaling, cancellation-free formulas and double-double arithmetic.
- reduction/ selects and aggregates a tile's values, by threshold selection, rank sort and insertion
  sort, and computes feature moments by the corrected two-pass algorithm.
- index/ holds the inner loops of k-d tree packet traversal, scalar quantization and the inverted
  index.
- simd/ holds the vector primitives, the elementary functions and the memoryview constructors.

docs/contributing.md describes how to add a term.
"""
