/* Sums of doubles that round alike at every vector width: term i goes to part i % PARTIAL_SUMS, and
 * the parts are added in order. For the f64 variants of *.simd.c files. */
#ifndef SUMS_H
#define SUMS_H

#include "core/simd/arithmetic.h"

#if REAL_BYTES == 8

enum { PARTIAL_SUMS = 8 };
typedef double partial_sums[PARTIAL_SUMS];

ALWAYS_INLINE void add_to_part(partial_sums sums, int64_t part, vec terms)
{
    store(sums + part, load(sums + part) + terms);
}

static inline double total_of(const partial_sums sums)
{
    double total = 0;
    for (int part = 0; part < PARTIAL_SUMS; part++)
        total += sums[part];
    return total;
}

#endif
#endif
