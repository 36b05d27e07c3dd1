"""Clustering from proximities, for any symmetric measure and any data that proxim accepts.

Labels are integers from 0, in order of first appearance, and -1 marks noise. An undefined pair is
an error that names its rows.
"""

# Data flow: `_validation` binds X and the measure into a Problem, and `_nearly_empty` excludes the
# nearly empty rows. An algorithm reads pairs from `_chunks` or from the engine's searches, and
# `_labels` renumbers its clusters. Algorithms see signed values: a similarity is negated, so that
# smaller is always closer. Each subpackage lists its algorithms.

from proxim._utils import serialization as _serialization
from proxim.cluster._centers.kmedoids import Partition, kmedoids
from proxim.cluster._centers.refine import refine
from proxim.cluster._density.butina import butina
from proxim.cluster._density.connected import connected
from proxim.cluster._density.dbscan import dbscan
from proxim.cluster._density.hdbscan import hdbscan
from proxim.cluster._discover.discover import Discovery, discover
from proxim.cluster._hierarchical.linkage import agglomerate, linkage
from proxim.cluster._kmeans.kmeans import KMeansResult, kmeans
from proxim.cluster._sequential.sequential import sequential
from proxim.cluster._sequential.sweep import Sweep, sweep
from proxim.cluster._validity.score_labels import Scores, score_labels
from proxim.cluster._validity.silhouette import silhouette

__all__ = [
    "Discovery",
    "KMeansResult",
    "Partition",
    "Scores",
    "Sweep",
    "agglomerate",
    "butina",
    "connected",
    "dbscan",
    "discover",
    "hdbscan",
    "kmeans",
    "kmedoids",
    "linkage",
    "refine",
    "score_labels",
    "sequential",
    "silhouette",
    "sweep",
]

_serialization.register_former_modules(__name__)
