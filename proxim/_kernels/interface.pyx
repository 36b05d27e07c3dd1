"""Exports the enums of interface.pxd to Python."""
