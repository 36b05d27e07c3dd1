"""Clustering of any table under any measure, on proxim's C API."""

from anyclusters._dbscan import dbscan
from anyclusters._kmedoids import kmedoids

__all__ = ["dbscan", "kmedoids"]
