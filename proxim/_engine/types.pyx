"""Exports the enum PairLayout of types.pxd to Python."""
