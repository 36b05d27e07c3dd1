from proxim._kernels.interface cimport Kernels

# The kernels of the SIMD target that was selected at import.
cdef const Kernels* F32_KERNELS
cdef const Kernels* F64_KERNELS
