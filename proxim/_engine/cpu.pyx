"""Runtime CPU dispatch: detects the CPU's features at import, and loads the kernels of the best SIMD target.

No module that was compiled for an extended instruction set is loaded before the CPU is known to support it.
"""

from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport uint32_t

import importlib
import importlib.util
import os
import sys

cdef extern from "cpu.h":
    void read_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t* registers)
    uint32_t read_xcr0()
    bint has_dot_product()

cdef enum:
    EAX, EBX, ECX, EDX

# The CPUID leaf, subleaf, register and bit of each feature.
_CPUID_BITS = {
    "fma": (1, 0, ECX, 12),
    "popcnt": (1, 0, ECX, 23),
    "osxsave": (1, 0, ECX, 27),
    "avx": (1, 0, ECX, 28),
    "f16c": (1, 0, ECX, 29),
    "avx2": (7, 0, EBX, 5),
    "avx512f": (7, 0, EBX, 16),
    "avx512dq": (7, 0, EBX, 17),
    "avx512bw": (7, 0, EBX, 30),
    "avx512vl": (7, 0, EBX, 31),
    "avx512vnni": (7, 0, ECX, 11),
    "avx512vpopcntdq": (7, 0, ECX, 14),
    "avxvnni": (7, 1, EAX, 4),
}
_AVX2 = {"avx", "avx2", "fma", "f16c", "popcnt", "ymm_saved"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl", "zmm_saved"}
# The features of each SIMD target, from the slowest target to the fastest. setup.py compiles with the same features.
REQUIRED_FEATURES = {
    "plain": set(),
    "baseline": set(),
    "neon_dotprod": {"dotprod"},
    "avx2": _AVX2,
    "avx2_vnni": _AVX2 | {"avxvnni"},
    "avx512": _AVX512,
    "avx512_vnni": _AVX512 | {"avx512vnni", "avx512vpopcntdq"},
}
# These targets have only integer kernels, and take all others from their base target.
BASE_TARGETS = {"neon_dotprod": "baseline", "avx2_vnni": "avx2", "avx512_vnni": "avx512"}


cdef list query_cpuid(leaf, subleaf):
    cdef uint32_t[4] registers = [0, 0, 0, 0]
    read_cpuid(leaf, subleaf, registers)
    return registers


def get_saved_registers(xcr0, system, release):
    """Return the sets of SIMD registers that the operating system preserves across context switches."""
    saves_zmm = xcr0 & 0xe0 == 0xe0
    if system == "darwin":
        # macOS enables AVX-512 at a thread's first use, so XCR0 does not report it. Before macOS 12.2
        # (Darwin 21.3), a signal corrupts the mask registers.
        saves_zmm = [int(part) for part in release.split(".")[:2]] >= [21, 3]
    return {name for name, is_saved in [("ymm_saved", xcr0 & 6 == 6), ("zmm_saved", saves_zmm)] if is_saved}


def decode_cpuid_features(read_registers):
    """Return the features that read_registers(leaf, subleaf) reports within its maximum leaf and subleaf."""
    max_leaf = read_registers(0, 0)[EAX]
    return {name for name, (leaf, subleaf, register, bit) in _CPUID_BITS.items() if leaf <= max_leaf
            and (subleaf == 0 or subleaf <= read_registers(leaf, 0)[EAX])
            and read_registers(leaf, subleaf)[register] >> bit & 1}


def detect_features():
    """Return the names of the features that this CPU and operating system support."""
    supported = decode_cpuid_features(query_cpuid) | ({"dotprod"} if has_dot_product() else set())
    if "osxsave" in supported:  # Without this feature, reading XCR0 is an illegal instruction.
        release = os.uname().release if sys.platform == "darwin" else ""
        supported |= get_saved_registers(read_xcr0(), sys.platform, release)
    return supported


def read_l2_cache_size():
    """Return the bytes of L2 cache per core that an x86-64 processor reports, or 0 on other processors."""
    return (query_cpuid(0x80000006, 0)[ECX] >> 16) * 1024


def load_kernels(simd_target, bits):
    """Return the module with the kernel table of `simd_target` for floats of `bits` bits."""
    base, extension = [importlib.import_module(f"proxim._kernels.{name}_f{bits}")
                       for name in (BASE_TARGETS.get(simd_target, simd_target), simd_target)]
    base.install_integer_kernels(extension.integer_table)
    return base


_FEATURES = detect_features()
_BUILT_TARGETS = [target for target in REQUIRED_FEATURES if importlib.util.find_spec(f"proxim._kernels.{target}_f64")]
LEVELS = tuple([target for target in _BUILT_TARGETS if REQUIRED_FEATURES[target] <= _FEATURES])
if not LEVELS:
    raise ImportError(
        f"this build of proxim has kernels for {', '.join(_BUILT_TARGETS) or 'no instruction set'}, which this "
        "CPU cannot run; build it again with PROXIM_LEVELS=all")
LEVEL = os.environ.get("PROXIM_SIMD") or LEVELS[len(LEVELS) - 1]
if LEVEL not in LEVELS:
    raise ImportError(f"PROXIM_SIMD is {LEVEL!r}, but this build and CPU offer {', '.join(LEVELS)}")

f32, f64 = load_kernels(LEVEL, 32), load_kernels(LEVEL, 64)
F32_KERNELS = <const Kernels*>PyCapsule_GetPointer(f32.table, "proxim.kernels")
F64_KERNELS = <const Kernels*>PyCapsule_GetPointer(f64.table, "proxim.kernels")
Term = f64.Term
HAS_INT8_KERNELS = F32_KERNELS.has_int8
