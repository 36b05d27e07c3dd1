"""Proximity from points to sets and between sets, and the centers and shapes of sets.

A public function looks up `how=` in the table in `rules`, binds the measure to the rows, groups
them by label, and calls its implementation for the rule's family.

Minima, maxima and means are streamed by the engine's aggregate reduction (`aggregates`). The
Hausdorff distance uses early termination on samples of increasing size (`hausdorff`). Centroids
are compensated means (`centroids`, `group_means`), and medoids and median centers are members
(`centers`). Shapes are fitted by total least squares, Gauss-Newton or the sample covariance
(`shapes`).
"""
