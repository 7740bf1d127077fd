#include "base/dtype.h"

#include <string.h>

/* From narrow to wide, but for bfloat16: promotion takes the first that fits. */
static const struct {
    o3l_dtype dtype;
    const char *name, *short_name;
} dtypes[DTYPE_COUNT] = {
    {O3L_BOOL, "bool", "bool"},    {O3L_U8, "uint8", "u8"},          {O3L_I8, "int8", "i8"},
    {O3L_U16, "uint16", "u16"},    {O3L_I16, "int16", "i16"},        {O3L_U32, "uint32", "u32"},
    {O3L_I32, "int32", "i32"},     {O3L_U64, "uint64", "u64"},       {O3L_I64, "int64", "i64"},
    {O3L_F16, "float16", "f16"},   {O3L_F32, "float32", "f32"},      {O3L_F64, "float64", "f64"},
    {O3L_C64, "complex64", "c64"}, {O3L_C128, "complex128", "c128"}, {O3L_BF16, "bfloat16", "bf16"},
};
enum { INTEGERS = 0x1fe, FLOATS = 0xe00 };

o3l_dtype dtype_at(int number)
{
    return dtypes[number].dtype;
}

const char *dtype_name(o3l_dtype dtype)
{
    dtype_set bit = dtype_bit(dtype);
    return bit ? dtypes[__builtin_ctz(bit)].name : "an unsupported dtype";
}

static bool is_named(const char *known, const char *name, size_t length)
{
    return strlen(known) == length && memcmp(known, name, length) == 0;
}

o3l_dtype dtype_named(const char *name, size_t length)
{
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (is_named(dtypes[i].name, name, length) || is_named(dtypes[i].short_name, name, length))
            return dtypes[i].dtype;
    return 0;
}

void text_add_dtypes(struct text *text, dtype_set set)
{
    const char *separator = "";
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (set >> i & 1) {
            text_add(text, "%s%s", separator, dtypes[i].name);
            separator = __builtin_popcount(set >> (i + 1)) == 1 ? " or " : ", ";
        }
}

bool dtypes_are_integers(dtype_set set)
{
    return !(set & ~INTEGERS);
}

void dtype_range(o3l_dtype dtype, int64_t *lowest, int64_t *highest)
{
    int64_t bits = 8 * o3l_item_bytes(dtype) - dtype_is_signed(dtype);
    *highest = bits >= 63 ? INT64_MAX : ((int64_t)1 << bits) - 1;
    *lowest = dtype_is_signed(dtype) ? -*highest - 1 : 0;
}

o3l_dtype dtype_widest(dtype_set allowed)
{
    if (allowed & ANY_DTYPE)
        allowed &= ANY_DTYPE;
    return allowed ? dtypes[31 - __builtin_clz(allowed)].dtype : 0;
}

/* Whether `wide` is of the same family and has every value of `narrow`. */
static bool holds(o3l_dtype wide, o3l_dtype narrow)
{
    if ((wide & 0xff) == (narrow & 0xff))
        return o3l_item_bytes(wide) >= o3l_item_bytes(narrow);
    if (narrow == O3L_BF16)
        return wide == O3L_F32 || wide == O3L_F64;
    if (narrow == O3L_BOOL)
        return dtype_is_integer(wide);
    return dtype_is_signed(wide) && dtype_is_integer(narrow) &&
           o3l_item_bytes(wide) > o3l_item_bytes(narrow);
}

/* The 16-bit floats and the complex types pass through when allowed, but nothing is converted to
 * them. */
static dtype_set targets(dtype_set allowed)
{
    return allowed & (INTEGERS | FLOATS) & ~dtype_bit(O3L_F16);
}

static o3l_dtype narrowest_holding(o3l_dtype a, o3l_dtype b, dtype_set allowed)
{
    for (int i = 0; i < DTYPE_COUNT; i++)
        if (targets(allowed) >> i & 1 && holds(dtypes[i].dtype, a) && holds(dtypes[i].dtype, b))
            return dtypes[i].dtype;
    return 0;
}

o3l_dtype dtype_promote(o3l_dtype given, dtype_set allowed, enum role role)
{
    dtype_set bit = dtype_bit(given);
    if (allowed & bit)
        return given;
    if (!bit || given == O3L_C64 || given == O3L_C128)
        return 0;
    o3l_dtype widest_integer = dtype_widest(allowed & INTEGERS);
    if (role == ROLE_INDEX)
        return dtype_is_integer(given) ? widest_integer : 0;
    if (role == ROLE_SETTING)
        return dtype_widest(targets(allowed));
    o3l_dtype exact = narrowest_holding(given, given, allowed);
    if (exact || dtype_is_float(given))
        return exact;
    /* Integers stay exact if their values fit, which conversion checks. */
    o3l_dtype widest_float = dtype_widest(targets(allowed) & FLOATS);
    return widest_integer == O3L_I64 || !widest_float ? widest_integer : widest_float;
}

o3l_dtype dtype_join(o3l_dtype a, o3l_dtype b, dtype_set allowed)
{
    if (a == b)
        return a;
    o3l_dtype exact = narrowest_holding(a, b, allowed);
    if (exact || (dtype_bit(a) | dtype_bit(b)) & (dtype_bit(O3L_C64) | dtype_bit(O3L_C128)))
        return exact;
    return dtype_widest(targets(allowed));
}
