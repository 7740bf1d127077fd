/* Element types: their names, sets of them, and promotion. */
#ifndef DTYPE_H
#define DTYPE_H

#include <open3dlike/op.h>
#include <stdbool.h>

#include "error.h"

enum { DTYPE_COUNT = 14 };
typedef uint16_t dtype_set;
#define ALL_DTYPES ((dtype_set)((1 << DTYPE_COUNT) - 1))

/* What an array is to its op. This decides how its dtype may change. */
enum role {
    ROLE_DATA,    /* widens its type variable, and is never narrowed */
    ROLE_SETTING, /* is rounded to its type variable */
    ROLE_INDEX    /* may be any integer type whose values fit */
};

/* In [0, DTYPE_COUNT), or -1 for a type that we do not know. */
int dtype_number(o3l_dtype dtype);
o3l_dtype dtype_at(int number);
/* NumPy's name. */
const char *dtype_name(o3l_dtype dtype);
/* By NumPy's name or the short one (f32); 0 if there is none. */
o3l_dtype dtype_named(const char *name, size_t length);
void text_add_dtypes(struct text *text, dtype_set set);

static inline dtype_set dtype_bit(o3l_dtype dtype)
{
    int number = dtype_number(dtype);
    return number < 0 ? 0 : (dtype_set)(1 << number);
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
    return (dtype & 0xff) == (O3L_F32 & 0xff);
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
