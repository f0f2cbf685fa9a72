/* Vectors of floats, as wide as the processor that this is compiled for has them. */
#pragma once

#ifdef __AVX512F__
#define LANES 16
#else
#define LANES 8
#endif

typedef float Vector __attribute__((vector_size(4 * LANES)));
typedef int Bits __attribute__((vector_size(4 * LANES))); /* a comparison gives all ones where it holds */

static inline Vector where(Bits condition, Vector a, Vector b) {
    return (Vector)((condition & (Bits)a) | (~condition & (Bits)b));
}

/* Interleaving the first half of the rows with the second, once for each bit of an index, transposes. */
static inline void transpose(Vector rows[LANES]) {
    Bits low;
    for (int i = 0; i < LANES; i++) low[i] = i / 2 + i % 2 * LANES;
    for (int done = 1; done < LANES; done *= 2) {
        Vector mixed[LANES];
        for (int i = 0; i < LANES; i++)
            mixed[i] = __builtin_shuffle(rows[i / 2], rows[(i + LANES) / 2], low + i % 2 * LANES / 2);
        for (int i = 0; i < LANES; i++) rows[i] = mixed[i];
    }
}

/* As NumPy's maximum does, it keeps a NaN. */
static inline Vector relu(Vector x) { return where(x < 0, (Vector){0}, x); }

/* exp(x) - 1 = 2^n (exp(r) - 1) + 2^n - 1, where x = n log(2) + r. Taylor's series gives exp(r) - 1. */
static inline Vector expm1_of(Vector x) {
    const float rounder = 0x1.8p23f; /* adding this leaves no bits for a fraction */
    Vector n = (x * 1.44269504f + rounder) - rounder;
    Vector r = x - n * 0.69314718f;
    Vector series = 1 / 720.f + r * (1 / 5040.f);
    series = 1 / 120.f + r * series;
    series = 1 / 24.f + r * series;
    series = 1 / 6.f + r * series;
    series = 1 / 2.f + r * series;
    series = r + r * r * series;
    Vector power = (Vector)((__builtin_convertvector(n, Bits) + 127) << 23); /* n as a float's exponent */
    return power * series + (power - 1);
}

static inline Vector tanh_of(Vector x) {
    const Vector limit = (Vector){0} + 10; /* from here on, tanh rounds to 1 */
    Vector e = expm1_of(2 * where(x > limit, limit, where(x < -limit, -limit, x)));
    return e / (e + 2);
}
