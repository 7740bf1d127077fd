/* Element types: their names, sets of them, and promotion. */
#ifndef DTYPE_H
#define DTYPE_H

#include <open3dlike/op.h>
#include <stdbool.h>

#include "base/error.h"

enum { DTYPE_COUNT = 15 };
typedef uint16_t dtype_set;
/* What `any` means, and a missing rule: all but bfloat16, which NumPy lacks and an op gets only if
 * it asks. */
#define ANY_DTYPE ((dtype_set)((1 << 14) - 1))

/* What an array is to its op. This decides how its dtype may change. */
enum role {
    ROLE_DATA,    /* widens its type variable, and is never narrowed */
    ROLE_SETTING, /* is rounded to its type variable */
    ROLE_INDEX    /* may be any integer type whose values fit */
};

o3l_dtype dtype_at(int number);
/* NumPy's name. */
const char *dtype_name(o3l_dtype dtype);
/* By NumPy's name or the short one (f32); 0 if there is none. */
o3l_dtype dtype_named(const char *name, size_t length);
void text_add_dtypes(struct text *text, dtype_set set);

/* Bit n of a set is dtype_at(n). 0 for a type that we do not know. Every call asks this often. */
static inline dtype_set dtype_bit(o3l_dtype dtype)
{
    /* By DLPack's code, and by bytes. */
    static const dtype_set bits[][17] = {
        [O3L_BOOL & 0xff] = {[1] = 1 << 0},
        [O3L_U8 & 0xff] = {[1] = 1 << 1, [2] = 1 << 3, [4] = 1 << 5, [8] = 1 << 7},
        [O3L_I8 & 0xff] = {[1] = 1 << 2, [2] = 1 << 4, [4] = 1 << 6, [8] = 1 << 8},
        [O3L_F16 & 0xff] = {[2] = 1 << 9, [4] = 1 << 10, [8] = 1 << 11},
        [O3L_BF16 & 0xff] = {[2] = 1 << 14},
        [O3L_C64 & 0xff] = {[8] = 1 << 12, [16] = 1 << 13},
    };
    uint32_t code = dtype & 0xff, bytes = dtype >> 11 & 31;
    bool plain = (dtype & 0xffff0700) == 0x10000; /* one lane, whole bytes */
    return plain && code <= (O3L_BOOL & 0xff) && bytes <= 16 ? bits[code][bytes] : 0;
}

static inline bool dtype_is_signed(o3l_dtype dtype)
{
    return (dtype & 0xff) == (O3L_I8 & 0xff);
}

static inline bool dtype_is_integer(o3l_dtype dtype)
{
    return dtype_is_signed(dtype) || (dtype & 0xff) == (O3L_U8 & 0xff);
}

static inline bool dtype_is_float(o3l_dtype dtype)
{
    return (dtype & 0xff) == (O3L_F32 & 0xff) || dtype == O3L_BF16;
}

bool dtypes_are_integers(dtype_set set);
/* The least and greatest value of an integer type, within those of int64. */
void dtype_range(o3l_dtype dtype, int64_t *lowest, int64_t *highest);
/* The member of `allowed` that an array of `given` becomes, or 0. */
o3l_dtype dtype_promote(o3l_dtype given, dtype_set allowed, enum role role);
/* The member of `allowed` that two members become together, or 0. */
o3l_dtype dtype_join(o3l_dtype a, o3l_dtype b, dtype_set allowed);
/* For a type variable that no data decides. */
o3l_dtype dtype_widest(dtype_set allowed);

#endif
