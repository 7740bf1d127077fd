#ifndef INTEGERS_H
#define INTEGERS_H

#include <stdint.h>

static inline int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* How many pieces of `size` cover `count`. */
static inline int64_t pieces_of(int64_t count, int64_t size)
{
    return (count + size - 1) / size;
}

/* Also keeps an index or a split in bounds if another thread has written to the caller's array. */
static inline int64_t clamped(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

#endif
