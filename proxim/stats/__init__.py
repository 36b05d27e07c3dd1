"""Ordination and a permutation test under any measure, in memory that is linear in the rows.

`pcoa` finds the leading eigenvectors of the double-centered squared distances by a block Lanczos
iteration (`_eigenpairs`), which needs only their products with vectors. `permanova` sums the
squared distances within groups for many permutations at once (`_group_sums`), block by block.
"""

from proxim.stats._pcoa import Ordination, pcoa
from proxim.stats._permanova import PermanovaResult, permanova

__all__ = ["Ordination", "PermanovaResult", "pcoa", "permanova"]
