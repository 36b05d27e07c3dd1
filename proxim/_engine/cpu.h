/* Reads CPU features from the processor and the operating system, for cpu.pyx.
   __builtin_cpu_supports needs a runtime library that Windows builds lack. */
#include <stdint.h>

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#if defined(__GNUC__) || defined(__clang__)
static void read_cpuid(uint32_t leaf, uint32_t subleaf, uint32_t r[4]) {
    __asm__ volatile("cpuid" : "=a"(r[0]), "=b"(r[1]), "=c"(r[2]), "=d"(r[3]) : "a"(leaf), "c"(subleaf));
}
static uint32_t read_xcr0(void) {
    uint32_t low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#else
#include <intrin.h>
#define read_cpuid(leaf, subleaf, r) __cpuidex((int *)(r), leaf, subleaf)
#define read_xcr0() ((uint32_t)_xgetbv(0))
#endif
#else
#define read_cpuid(leaf, subleaf, r) ((void)0)
#define read_xcr0() 0
#endif

#if !defined(__aarch64__) && !defined(_M_ARM64)
#define has_dot_product() 0
#elif defined(__APPLE__) /* Every Arm Mac has the instruction, and macOS 11 has no query for it. */
#define has_dot_product() 1
#elif defined(_WIN32)
#include <windows.h>
#define has_dot_product() IsProcessorFeaturePresent(43 /* PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE */)
#elif defined(__linux__)
#include <sys/auxv.h>
#define has_dot_product() (getauxval(AT_HWCAP) >> 20 & 1 /* HWCAP_ASIMDDP */)
#else
#define has_dot_product() 0
#endif
