/* A portable SIMD abstraction: a vector type as wide as the compile target allows, and one-line primitives on it.
   PROXIM_IS_F64 selects double instead of float. PROXIM_PLAIN_C selects scalar code with one lane.
   GCC and Clang define C's operators on vector types, so Cython treats them as numbers.
   `vector_min` and `vector_max` return their second argument if either is NaN. */
#ifndef PROXIM_SIMD_VECTOR_H
#define PROXIM_SIMD_VECTOR_H

#include <float.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define PRIMITIVE static CYTHON_INLINE

#if PROXIM_IS_F64
typedef double real;
typedef uint64_t word;
enum { IS_F64 = 1, MANTISSA_BITS = 52, EXPONENT_BIAS = 1023 };
#define BY_PRECISION(f64, f32) f64
#else
typedef float real;
typedef uint32_t word;
enum { IS_F64 = 0, MANTISSA_BITS = 23, EXPONENT_BIAS = 127 };
#define BY_PRECISION(f64, f32) f32
#endif
#define REAL_MAX BY_PRECISION(DBL_MAX, FLT_MAX)
#define REAL_MIN BY_PRECISION(DBL_MIN, FLT_MIN)
#define REAL_EPSILON BY_PRECISION(DBL_EPSILON, FLT_EPSILON)
#define EVERY_BYTE(value) ((word)-1 / 255 * (value))
#define EVERY_SHORT(value) ((word)-1 / 65535 * (value))

/* Types */

#if defined(PROXIM_PLAIN_C)
enum { LANES = 1, REGISTER_COUNT = 16, TILE_ROWS = 4, TILE_VECTORS = 2 };
typedef real vector;
typedef word int_vector;
typedef float float_lanes;
typedef uint32_t uint32_lanes;
typedef int mask;
#define CONVERT(value, type) ((type)(value))
#else
#if defined(__AVX512F__)
#define LANE_BYTES 64
#define X86(name) _mm512_##name
enum { REGISTER_COUNT = 32, TILE_ROWS = 8, TILE_VECTORS = 3 };
typedef unsigned mask;
#elif defined(__AVX2__)
#define LANE_BYTES 32
#define X86(name) _mm256_##name
enum { REGISTER_COUNT = 16, TILE_ROWS = 4, TILE_VECTORS = 3 };
#elif defined(__SSE2__)
#define LANE_BYTES 16
#define X86(name) _mm_##name
enum { REGISTER_COUNT = 16, TILE_ROWS = 4, TILE_VECTORS = 2 };
#else
#define LANE_BYTES 16
enum { REGISTER_COUNT = 32, TILE_ROWS = 8, TILE_VECTORS = 3 };
#endif
#define LANE_COUNT (LANE_BYTES / BY_PRECISION(8, 4))
enum { LANES = LANE_COUNT };
#define VECTOR(size) __attribute__((vector_size(size)))
typedef real vector VECTOR(LANE_BYTES);
typedef word int_vector VECTOR(LANE_BYTES);
typedef float float_lanes VECTOR(LANE_COUNT * 4);
typedef uint32_t uint32_lanes VECTOR(LANE_COUNT * 4);
typedef uint8_t uint8_vector VECTOR(LANE_BYTES);
typedef uint16_t uint16_vector VECTOR(LANE_BYTES);
typedef int16_t int16_vector VECTOR(LANE_BYTES);
typedef int32_t int32_vector VECTOR(LANE_BYTES);
typedef long long int64_vector VECTOR(LANE_BYTES);
#if LANE_BYTES < 64
typedef int_vector mask;
#endif
#define CONVERT(value, type) __builtin_convertvector(value, type)
#if defined(X86)
#include <immintrin.h>
#define X86_REAL(name) BY_PRECISION(X86(name##_pd), X86(name##_ps))
#else
#include <arm_neon.h>
#define NEON(name) BY_PRECISION(name##_f64, name##_f32)
#endif
#endif

enum { HALF_LANES = (LANES + 1) / 2 };

/* Memory and reinterpretation */

PRIMITIVE vector broadcast(real a) { return a - (vector){0}; }
PRIMITIVE vector load(const void *p) { vector v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE void store(real *p, vector v) { memcpy(p, &v, sizeof v); }
PRIMITIVE real get_first_lane(vector v) { real a; memcpy(&a, &v, sizeof a); return a; }
PRIMITIVE int_vector as_int_vector(vector v) { int_vector w; memcpy(&w, &v, sizeof w); return w; }
PRIMITIVE vector as_vector(int_vector w) { vector v; memcpy(&v, &w, sizeof v); return v; }
PRIMITIVE vector broadcast_bits(const real *p) { word w; memcpy(&w, p, sizeof w); return as_vector(w + (int_vector){0}); }
PRIMITIVE void store_floats(float *p, vector v) { float_lanes f = CONVERT(v, float_lanes); memcpy(p, &f, sizeof f); }
PRIMITIVE void store_uint32s(uint32_t *p, int_vector w) { uint32_lanes q = CONVERT(w, uint32_lanes); memcpy(p, &q, sizeof q); }
PRIMITIVE vector vector_abs(vector v) { return as_vector(as_int_vector(v) & ((word)-1 >> 1)); }

#if !PROXIM_IS_F64 && LANE_BYTES >= 32
enum { HAS_FLOAT16 = 1 };
#if LANE_BYTES == 64
PRIMITIVE vector load_float16(const void *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i *)p)); }
#else
PRIMITIVE vector load_float16(const void *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i *)p)); }
#endif
#elif !PROXIM_IS_F64 && defined(NEON)
enum { HAS_FLOAT16 = 1 };
PRIMITIVE vector load_float16(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)p))); }
#else
enum { HAS_FLOAT16 = 0 };
#define load_float16(p) broadcast(0)
#endif

/* Comparison and selection. The name `select` is taken by POSIX. */

#if defined(PROXIM_PLAIN_C)
PRIMITIVE mask less(vector a, vector b) { return -(a < b); }
PRIMITIVE mask less_equal(vector a, vector b) { return -(a <= b); }
PRIMITIVE mask equal(vector a, vector b) { return -(a == b); }
PRIMITIVE mask ordered(vector a, vector b) { return -((a == a) & (b == b)); }
PRIMITIVE vector select_lanes(mask m, vector a, vector b) { return m ? a : b; }
PRIMITIVE unsigned get_mask_bits(mask m) { return m & 1; }
#elif LANE_BYTES == 64
#define COMPARE BY_PRECISION(_mm512_cmp_pd_mask, _mm512_cmp_ps_mask)
PRIMITIVE mask less(vector a, vector b) { return COMPARE(a, b, _CMP_LT_OQ); }
PRIMITIVE mask less_equal(vector a, vector b) { return COMPARE(a, b, _CMP_LE_OQ); }
PRIMITIVE mask equal(vector a, vector b) { return COMPARE(a, b, _CMP_EQ_OQ); }
PRIMITIVE mask ordered(vector a, vector b) { return COMPARE(a, b, _CMP_ORD_Q); }
PRIMITIVE vector select_lanes(mask m, vector a, vector b) { return X86_REAL(mask_blend)(m, b, a); }
PRIMITIVE unsigned get_mask_bits(mask m) { return m & ((1u << LANES) - 1); }
#else
PRIMITIVE mask less(vector a, vector b) { return (mask)(a < b); }
PRIMITIVE mask less_equal(vector a, vector b) { return (mask)(a <= b); }
PRIMITIVE mask equal(vector a, vector b) { return (mask)(a == b); }
PRIMITIVE mask ordered(vector a, vector b) { return (mask)(a == a) & (mask)(b == b); }
PRIMITIVE vector select_lanes(mask m, vector a, vector b) { return (vector)((m & (int_vector)a) | (~m & (int_vector)b)); }
#if defined(X86)
PRIMITIVE unsigned get_mask_bits(mask m) { return X86_REAL(movemask)((vector)m); }
#else
PRIMITIVE unsigned get_mask_bits(mask m) { return BY_PRECISION(vaddvq_u64(m & (int_vector){1, 2}), vaddvq_u32(m & (int_vector){1, 2, 4, 8})); }
#endif
#endif

/* Arithmetic */

#if defined(X86)
PRIMITIVE vector vector_min(vector a, vector b) { return X86_REAL(min)(a, b); }
PRIMITIVE vector vector_max(vector a, vector b) { return X86_REAL(max)(a, b); }
PRIMITIVE vector vector_sqrt(vector a) { return X86_REAL(sqrt)(a); }
#else
PRIMITIVE vector vector_min(vector a, vector b) { return select_lanes(less(a, b), a, b); }
PRIMITIVE vector vector_max(vector a, vector b) { return select_lanes(less(b, a), a, b); }
#if defined(NEON)
PRIMITIVE vector vector_sqrt(vector a) { return NEON(vsqrtq)(a); }
#else
PRIMITIVE vector vector_sqrt(vector a) { return BY_PRECISION(sqrt, sqrtf)(a); }
#endif
#endif

#if defined(X86) ? defined(__FMA__) : defined(NEON)
enum { HAS_FMA = 1 };
#else
enum { HAS_FMA = 0 };
#endif
#if defined(X86) && defined(__FMA__)
PRIMITIVE vector multiply_add(vector a, vector b, vector c) { return X86_REAL(fmadd)(a, b, c); }
#elif defined(NEON)
PRIMITIVE vector multiply_add(vector a, vector b, vector c) { return NEON(vfmaq)(c, a, b); }
#else
PRIMITIVE vector multiply_add(vector a, vector b, vector c) { return a * b + c; }
#endif

/* Return the minimum or maximum of a non-negative `bound` and abs(a). The result is unspecified for NaN. */
#if LANE_BYTES == 64
PRIMITIVE vector vector_min_abs(vector bound, vector a) { return X86_REAL(range)(bound, a, 10); }
PRIMITIVE vector vector_max_abs(vector bound, vector a) { return X86_REAL(range)(bound, a, 11); }
#else
PRIMITIVE vector vector_min_abs(vector bound, vector a) { return vector_min(bound, vector_abs(a)); }
PRIMITIVE vector vector_max_abs(vector bound, vector a) { return vector_max(bound, vector_abs(a)); }
#endif

/* `as_divisor` maps +0 to 1 and infinity to NaN. `estimate_reciprocal` has a relative error of at most 2**-14. */
#if LANE_BYTES == 64
enum { HAS_ESTIMATE = 1 };
PRIMITIVE vector as_divisor(vector a) { return X86_REAL(fixupimm)(a, a, _mm512_set1_epi32(0x00330a00), 0); }
PRIMITIVE vector estimate_reciprocal(vector a) { return X86_REAL(rcp14)(a); }
#else
enum { HAS_ESTIMATE = 0 };
PRIMITIVE vector as_divisor(vector a) {
    vector ones = select_lanes(equal(a, broadcast(0)), broadcast(1), broadcast(0));
    return multiply_add(a, broadcast(0), as_vector(as_int_vector(a) | as_int_vector(ones)));
}
PRIMITIVE vector estimate_reciprocal(vector a) { return broadcast(1) / a; }
#endif

/* Partial vectors (0 <= n <= LANES; the other lanes load as zero) and shuffles */

#if LANE_COUNT == 16
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7), f(8), f(9), f(10), f(11), f(12), f(13), f(14), f(15)
#elif LANE_COUNT == 8
#define EACH_LANE(f) f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)
#elif LANE_COUNT == 4
#define EACH_LANE(f) f(0), f(1), f(2), f(3)
#elif LANE_COUNT == 2
#define EACH_LANE(f) f(0), f(1)
#else
#define EACH_LANE(f) f(0)
#endif
#define LANE_INDEX(i) i
#define ZIP_LOW(i) (i / 2 + i % 2 * LANE_COUNT)
#define SHIFT_IN(i) (i + LANE_COUNT - 1)
#define ZIP_HIGH(i) (ZIP_LOW(i) + LANE_COUNT / 2)
#define HALF_ZIP_LOW(i) (i / HALF_LANES * HALF_LANES + i % HALF_LANES / 2 + i % 2 * LANE_COUNT)
#define HALF_ZIP_HIGH(i) (HALF_ZIP_LOW(i) + HALF_LANES / 2)
#if defined(PROXIM_PLAIN_C)
#define SHUFFLE(a, b, source_lane) a
#elif defined(__clang__)
#define SHUFFLE(a, b, source_lane) __builtin_shufflevector(a, b, EACH_LANE(source_lane))
#else
#define SHUFFLE(a, b, source_lane) __builtin_shuffle(a, b, (int_vector){EACH_LANE(source_lane)})
#endif
#if defined(PROXIM_PLAIN_C)
#define TABLE_ENTRY(i) table[indices]
#else
#define TABLE_ENTRY(i) table[indices[i]]
#endif
/* Scalar loads, because the gather instructions are no faster on AMD processors or with Intel's Downfall microcode. */
PRIMITIVE vector gather_lanes(const real *table, int_vector indices) { return (vector){EACH_LANE(TABLE_ENTRY)}; }
PRIMITIVE vector zip_low(vector a, vector b) { return SHUFFLE(a, b, ZIP_LOW); }
PRIMITIVE vector shift_in_lane(vector a, vector b) { return SHUFFLE(a, b, SHIFT_IN); } /* the last lane of a, then the lanes of b */
PRIMITIVE vector zip_high(vector a, vector b) { return SHUFFLE(a, b, ZIP_HIGH); }
PRIMITIVE vector zip_low_by_halves(vector a, vector b) { return SHUFFLE(a, b, HALF_ZIP_LOW); }
PRIMITIVE vector zip_high_by_halves(vector a, vector b) { return SHUFFLE(a, b, HALF_ZIP_HIGH); }

#if LANE_BYTES == 64
PRIMITIVE __m256d load_half(const void *p) { __m256d v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vector load_halves(const void *p, const void *q) { return (vector)_mm512_insertf64x4(_mm512_castpd256_pd512(load_half(p)), load_half(q), 1); }
#elif LANE_BYTES == 32
PRIMITIVE __m128d load_half(const void *p) { __m128d v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vector load_halves(const void *p, const void *q) { return (vector)_mm256_insertf128_pd(_mm256_castpd128_pd256(load_half(p)), load_half(q), 1); }
#elif LANE_BYTES == 16
PRIMITIVE long long load_half(const void *p) { long long v; memcpy(&v, p, sizeof v); return v; }
PRIMITIVE vector load_halves(const void *p, const void *q) { return (vector)(int64_vector){load_half(p), load_half(q)}; }
#else
PRIMITIVE vector load_halves(const void *p, const void *q) { return load(p); }
#endif

#if LANE_BYTES == 64
PRIMITIVE mask mask_first_lanes(int n) { return (1u << n) - 1; }
PRIMITIVE vector load_first(const real *p, int n) { return X86_REAL(maskz_loadu)(mask_first_lanes(n), p); }
PRIMITIVE void store_first(real *p, vector v, int n) { X86_REAL(mask_storeu)(p, mask_first_lanes(n), v); }
PRIMITIVE int count_misaligned_lanes(const real *p) { return (uintptr_t)p / sizeof(real) % LANES; }
PRIMITIVE vector load_shifted(const real *p, int n) { return X86_REAL(maskz_loadu)(~mask_first_lanes(n), (const real *)((uintptr_t)p - n * sizeof(real))); }
#else
#define count_misaligned_lanes(p) 0 /* narrower loads rarely cross a cache line boundary */
#define load_shifted(p, n) load(p)
PRIMITIVE mask mask_first_lanes(int n) { return less((vector){EACH_LANE(LANE_INDEX)}, broadcast((real)n)); }
#if LANE_BYTES == 32
PRIMITIVE vector load_first(const real *p, int n) { return X86_REAL(maskload)(p, (int64_vector)mask_first_lanes(n)); }
PRIMITIVE void store_first(real *p, vector v, int n) { X86_REAL(maskstore)(p, (int64_vector)mask_first_lanes(n), v); }
#else
#define IF_PRESENT(i) (i < n ? p[i] : 0)
PRIMITIVE vector load_first(const real *p, int n) { return (vector){EACH_LANE(IF_PRESENT)}; }
PRIMITIVE void store_first(real *p, vector v, int n) { memcpy(p, &v, n * sizeof(real)); }
#endif
#endif

/* Integers. `add_unequal_*` add 1 to each 8-bit or 16-bit field of `n` in which `a` and `b` differ. */

/* An optimization barrier. Without it, GCC keeps two copies of an accumulator in a loop, one per element type. */
#if defined(X86) && !defined(__clang__)
PRIMITIVE int_vector pin_register(int_vector w) { __asm__("" : "+v"(w)); return w; }
#elif defined(NEON) && !defined(__clang__)
PRIMITIVE int_vector pin_register(int_vector w) { __asm__("" : "+w"(w)); return w; }
#else
#define pin_register(w) (w)
#endif

#if defined(PROXIM_PLAIN_C)
PRIMITIVE word mark_nonzero_fields(word w, word low) { return (((w & low) + low) | w) & ~low; }
PRIMITIVE int_vector add_unequal_bytes(int_vector n, int_vector a, int_vector b) { return n + (mark_nonzero_fields(a ^ b, EVERY_BYTE(127)) >> 7); }
PRIMITIVE int_vector add_unequal_shorts(int_vector n, int_vector a, int_vector b) { return n + (mark_nonzero_fields(a ^ b, EVERY_SHORT(32767)) >> 15); }
#elif LANE_BYTES == 64
#define ADD_UNEQUAL(size) pin_register((int_vector)_mm512_mask_sub_##size((int64_vector)n, _mm512_cmpneq_##size##_mask((int64_vector)a, (int64_vector)b), (int64_vector)n, ~(int64_vector){0}))
PRIMITIVE int_vector add_unequal_bytes(int_vector n, int_vector a, int_vector b) { return ADD_UNEQUAL(epi8); }
PRIMITIVE int_vector add_unequal_shorts(int_vector n, int_vector a, int_vector b) { return ADD_UNEQUAL(epi16); }
#else
PRIMITIVE int_vector add_unequal_bytes(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)((uint8_vector)n - (uint8_vector)((uint8_vector)a != (uint8_vector)b))); }
PRIMITIVE int_vector add_unequal_shorts(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)((uint16_vector)n - (uint16_vector)((uint16_vector)a != (uint16_vector)b))); }
#endif

PRIMITIVE int_vector sum_shorts(int_vector w) { w += w >> 16; return BY_PRECISION((w + (w >> 32)), w) & 65535; }
#if defined(X86) && PROXIM_IS_F64
PRIMITIVE int_vector sum_bytes(int_vector w) { return (int_vector)X86(sad_epu8)((int64_vector)w, (int64_vector){0}); }
#elif defined(NEON) && PROXIM_IS_F64
PRIMITIVE int_vector sum_bytes(int_vector w) { return (int_vector)vpaddlq_u32(vpaddlq_u16(vpaddlq_u8((uint8x16_t)w))); }
#else
PRIMITIVE int_vector sum_bytes(int_vector w) { return sum_shorts((w & EVERY_SHORT(255)) + (w >> 8 & EVERY_SHORT(255))); }
#endif

/* `count_bit_fields` returns the population count of each field, and `sum_bit_fields` sums the fields of each lane.
   An 8-bit field can accumulate 31 counts before it overflows. */
#if defined(X86) && defined(__AVX512VPOPCNTDQ__)
enum { MAX_BIT_STEPS = 1 << 20 };
PRIMITIVE int_vector count_bit_fields(int_vector w) { return (int_vector)BY_PRECISION(_mm512_popcnt_epi64, _mm512_popcnt_epi32)((int64_vector)w); }
#define sum_bit_fields(w) (w)
#else
enum { MAX_BIT_STEPS = 31 };
#define sum_bit_fields(w) sum_bytes(w)
#if LANE_BYTES >= 32
#define NIBBLE_TABLE 0x0302020102010100, 0x0403030203020201
#if LANE_BYTES == 64
PRIMITIVE int_vector count_nibble_bits(int_vector w) { return (int_vector)_mm512_shuffle_epi8((int64_vector){NIBBLE_TABLE, NIBBLE_TABLE, NIBBLE_TABLE, NIBBLE_TABLE}, (int64_vector)w); }
#else
PRIMITIVE int_vector count_nibble_bits(int_vector w) { return (int_vector)_mm256_shuffle_epi8((int64_vector){NIBBLE_TABLE, NIBBLE_TABLE}, (int64_vector)w); }
#endif
PRIMITIVE int_vector count_bit_fields(int_vector w) { return count_nibble_bits(w & EVERY_BYTE(15)) + count_nibble_bits(w >> 4 & EVERY_BYTE(15)); }
#elif defined(NEON)
PRIMITIVE int_vector count_bit_fields(int_vector w) { return (int_vector)vcntq_u8((uint8x16_t)w); }
#else
PRIMITIVE int_vector add_fields(int_vector w, int shift, word low) { return (w & low) + (w >> shift & low); }
PRIMITIVE int_vector count_bit_fields(int_vector w) { return add_fields(add_fields(add_fields(w, 1, EVERY_BYTE(85)), 2, EVERY_BYTE(51)), 4, EVERY_BYTE(15)); }
#endif
#endif
PRIMITIVE int_vector count_bits(int_vector w) { return sum_bit_fields(count_bit_fields(w)); }

/* Where bits are counted by table lookup, it is faster to pack each nibble into its own byte in advance. */
#if defined(NIBBLE_TABLE)
enum { SPLITS_NIBBLES = 1 };
#else
enum { SPLITS_NIBBLES = 0 };
#define count_nibble_bits(w) (w)
#endif

/* 8-bit integer arithmetic, accumulated in the 32-bit fields of `n`. `add_products` takes signed bytes, with
   BYTE_OFFSET added to those of `a`. `add_absolute_diffs` takes unsigned bytes. */
#if defined(PROXIM_PLAIN_C) /* scalar versions would be too slow, so HAS_INT8 keeps these from being called */
enum { HAS_INT8 = 0, HAS_DOT = 0, BYTE_OFFSET = 0 };
#define add_products(n, a, b) (n)
#define add_absolute_diffs(n, a, b) (n)
#define sum_int32_fields(w) as_vector(w)
#else
enum { HAS_INT8 = 1 };
#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)
enum { HAS_DOT = 1, BYTE_OFFSET = 128 };
#if LANE_BYTES == 64
PRIMITIVE int_vector add_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)_mm512_dpbusd_epi32((int64_vector)n, (int64_vector)a, (int64_vector)b)); }
#else
PRIMITIVE int_vector add_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)_mm256_dpbusd_avx_epi32((int64_vector)n, (int64_vector)a, (int64_vector)b)); }
#endif
#elif defined(X86)
enum { HAS_DOT = 0, BYTE_OFFSET = 0 };
PRIMITIVE int32_vector multiply_high_bytes(uint16_vector a, uint16_vector b) { return (int32_vector)X86(madd_epi16)((int64_vector)((int16_vector)a >> 8), (int64_vector)((int16_vector)b >> 8)); }
PRIMITIVE int_vector add_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)((int32_vector)n + multiply_high_bytes((uint16_vector)a, (uint16_vector)b) + multiply_high_bytes((uint16_vector)a << 8, (uint16_vector)b << 8))); }
#elif defined(__ARM_FEATURE_DOTPROD)
enum { HAS_DOT = 1, BYTE_OFFSET = 0 };
PRIMITIVE int_vector add_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)vdotq_s32((int32x4_t)n, (int8x16_t)a, (int8x16_t)b)); }
#else
enum { HAS_DOT = 0, BYTE_OFFSET = 0 };
PRIMITIVE int16x8_t multiply_low_bytes(int_vector a, int_vector b) { return vmull_s8(vget_low_s8((int8x16_t)a), vget_low_s8((int8x16_t)b)); }
PRIMITIVE int16x8_t multiply_high_bytes(int_vector a, int_vector b) { return vmull_high_s8((int8x16_t)a, (int8x16_t)b); }
PRIMITIVE int_vector add_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)((int32x4_t)n + vpaddq_s32(vpaddlq_s16(multiply_low_bytes(a, b)), vpaddlq_s16(multiply_high_bytes(a, b))))); }
#endif
#if defined(X86)
PRIMITIVE int_vector add_absolute_diffs(int_vector n, int_vector a, int_vector b) { return n + (int_vector)X86(sad_epu8)((int64_vector)a, (int64_vector)b); }
#elif defined(__ARM_FEATURE_DOTPROD)
PRIMITIVE int_vector add_absolute_diffs(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)vdotq_u32((uint32x4_t)n, vabdq_u8((uint8x16_t)a, (uint8x16_t)b), vdupq_n_u8(1))); }
#else
PRIMITIVE int_vector add_absolute_diffs(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)vpadalq_u16((uint32x4_t)n, vpaddlq_u8(vabdq_u8((uint8x16_t)a, (uint8x16_t)b)))); }
#endif
typedef int32_t int32_lanes VECTOR(LANE_COUNT * 4);
PRIMITIVE vector sum_int32_fields(int_vector w) { return CONVERT((int32_lanes)CONVERT(BY_PRECISION(w + (w >> 32), w), uint32_lanes), vector); }
#endif

/* An x86 processor without VNNI multiplies 16-bit integers, so it is faster to widen the bytes in advance. */
#if defined(X86) && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
enum { WIDENS_BYTES = 1 };
PRIMITIVE int_vector widen_high_bytes(int_vector w) { return (int_vector)((int16_vector)w >> 8); }
PRIMITIVE int_vector add_short_products(int_vector n, int_vector a, int_vector b) { return pin_register((int_vector)((int32_vector)n + (int32_vector)X86(madd_epi16)((int64_vector)a, (int64_vector)b))); }
#else
enum { WIDENS_BYTES = 0 };
#define widen_high_bytes(w) (w)
#define add_short_products(n, a, b) (n)
#endif

/* Without a dot-product instruction, it is faster to read two words of quantized codes per step, and to add four
   16-bit products before widening them. That limits the codes' magnitude to 90; see index/scalar_quantizer.pxi. */
#if LANE_BYTES >= 32 && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
enum { CODE_STEP = 2, MAX_CODE = 90, CODE_OFFSET = 91 };
PRIMITIVE uint16_vector multiply_add_pairs(int_vector a, int_vector b) { return (uint16_vector)X86(maddubs_epi16)((int64_vector)a, (int64_vector)b); }
PRIMITIVE int_vector add_code_products(int_vector n, int_vector a, int_vector b, int_vector c, int_vector d) { return pin_register(n + (int_vector)X86(madd_epi16)((int64_vector)(multiply_add_pairs(a, b) + multiply_add_pairs(c, d)), X86(set1_epi16)(1))); }
#elif defined(NEON) && !defined(__ARM_FEATURE_DOTPROD)
enum { CODE_STEP = 2, MAX_CODE = 90, CODE_OFFSET = 0 };
PRIMITIVE int_vector add_code_products(int_vector n, int_vector a, int_vector b, int_vector c, int_vector d) { return pin_register((int_vector)vpadalq_s16((int32x4_t)n, vpaddq_s16(multiply_low_bytes(a, b) + multiply_low_bytes(c, d), multiply_high_bytes(a, b) + multiply_high_bytes(c, d)))); }
#else
enum { CODE_STEP = 1, MAX_CODE = 127, CODE_OFFSET = BYTE_OFFSET };
#if defined(NEON) /* vdotq_laneq_s32 broadcasts the first word of b itself. */
#define broadcast_code(p) load(p)
PRIMITIVE int_vector add_code_products(int_vector n, int_vector a, int_vector b, int_vector c, int_vector d) { return pin_register((int_vector)vdotq_laneq_s32((int32x4_t)n, (int8x16_t)a, (int8x16_t)b, 0)); }
#else
#define add_code_products(n, a, b, c, d) add_products(n, a, b)
#endif
#endif
#if !defined(broadcast_code)
#define broadcast_code(p) broadcast_bits(p)
#endif

/* Wrapping sums of 8-bit and 16-bit fields, and the sums of adjacent products of unsigned `a` and signed `b`. */
#if LANE_BYTES >= 32 && !defined(__AVX512VNNI__) && !defined(__AVXVNNI__)
enum { HAS_BYTE_PAIRS = 1 };
PRIMITIVE int_vector add_bytes(int_vector a, int_vector b) { return (int_vector)((uint8_vector)a + (uint8_vector)b); }
#if defined(__clang__)
PRIMITIVE int_vector add_shorts(int_vector a, int_vector b) { return (int_vector)((uint16_vector)a + (uint16_vector)b); }
#else /* Even with pin_register, GCC adds to the register of `b`, and copies the sum back. */
PRIMITIVE int_vector add_shorts(int_vector a, int_vector b) { __asm__("vpaddw %1, %0, %0" : "+v"(a) : "v"(b)); return a; }
#endif
PRIMITIVE int_vector multiply_add_bytes(int_vector a, int_vector b) { return (int_vector)multiply_add_pairs(a, b); }
PRIMITIVE int_vector sum_signed_shorts(int_vector w) { return (int_vector)X86(madd_epi16)((int64_vector)w, X86(set1_epi16)(1)); }
#else /* HAS_BYTE_PAIRS keeps these from being called */
enum { HAS_BYTE_PAIRS = 0 };
#define add_bytes(a, b) (a)
#define add_shorts(a, b) (a)
#define multiply_add_bytes(a, b) (a)
#define sum_signed_shorts(w) (w)
#endif

/* Return byte_offset / sizeof(vector). A pointer difference tells the compiler that the division is exact, so that
   it cancels against the stride of a view. */
PRIMITIVE ptrdiff_t get_feature_index(ptrdiff_t byte_offset) { return (vector *)byte_offset - (vector *)0; }

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
PRIMITIVE int count_trailing_zeros(uint64_t w) { unsigned long i; _BitScanForward64(&i, w); return (int)i; }
#define prefetch(p) ((void)(p))
#define make_opaque(n) (n)
#define make_opaque_address(p) ((char *)(p))
#define very_unlikely(condition) (condition)
#else
PRIMITIVE int count_trailing_zeros(uint64_t w) { return __builtin_ctzll(w); }
#define prefetch(p) __builtin_prefetch(p)
/* An optimization barrier, which keeps one index for all arrays of a loop instead of one pointer per array. */
PRIMITIVE ptrdiff_t make_opaque(ptrdiff_t n) { __asm__("" : "+r"(n)); return n; }
/* An optimization barrier, which keeps the compiler from recomputing `p` from its summands in each iteration. */
PRIMITIVE char *make_opaque_address(const void *p) { __asm__("" : "+r"(p)); return (char *)p; }
/* A branch hint for a loop's exit. Without it, GCC allocates the loop's registers to the surrounding code. */
#define very_unlikely(condition) __builtin_expect_with_probability(condition, 0, 0.995)
#endif

#endif
