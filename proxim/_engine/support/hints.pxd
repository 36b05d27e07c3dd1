# Compiler intrinsics for loops outside the kernels: branch prediction, prefetching and bit scans.

from libc.stdint cimport uint64_t

cdef extern from * nogil:
    """
    #if defined(__GNUC__) || defined(__clang__)
    #define proxim_unlikely(condition) __builtin_expect(condition, 0)
    #define proxim_prefetch __builtin_prefetch
    #else
    #define proxim_unlikely(condition) (condition)
    #define proxim_prefetch(address)
    #endif
    """
    # It forces a branch where a conditional move would make each iteration of a loop depend on the previous one.
    bint unlikely "proxim_unlikely"(bint) noexcept
    void prefetch "proxim_prefetch"(const void*) noexcept

cdef extern from * nogil:
    """
    #ifdef _MSC_VER
    #include <intrin.h>
    static int count_trailing_zeros(uint64_t word) { unsigned long i; _BitScanForward64(&i, word); return (int)i; }
    #else
    #define count_trailing_zeros __builtin_ctzll
    #endif
    """
    int count_trailing_zeros(uint64_t) noexcept
