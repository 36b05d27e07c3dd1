"""Utilities that depend on no other part of proxim.

They validate arguments, allocate results within the memory limit, run work on threads with progress
reports, read the CPU and memory limits of the process, and define the stored formats.
"""
