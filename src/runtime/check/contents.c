/* Scans of values: limits, finiteness and row splits. Each loop is branch-free, so the compiler
 * vectorises it; only a block that holds a fault is searched for it. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "check/contents.h"
#include "check/evaluate.h"
#include "check/explain.h"

enum { GRAIN = 1 << 17 };

struct scan {
    const void *data;
    o3l_dtype dtype;
    int32_t cpu_level;
    bool ascending; /* of int64, and then no range */
    int64_t lowest, highest;
    double lowest_real, highest_real;
    _Atomic int64_t first_fault;
};

#define ANY_OUTSIDE(type, flag, low, high)                                                         \
    do {                                                                                           \
        const type *values = scan->data;                                                           \
        type lowest = (type)(low), highest = (type)(high);                                         \
        flag outside = 0;                                                                          \
        for (int64_t i = begin; i < end; i++)                                                      \
            outside = ((values[i] >= lowest) & (values[i] <= highest)) ? outside : 1;              \
        return outside != 0;                                                                       \
    } while (0)

/* SSE2 cannot compare int64, but it can look at signs. No split is negative. */
static inline bool any_decrease(const uint64_t *splits, int64_t begin, int64_t end)
{
    uint64_t signs = 0;
    for (int64_t i = begin; i < end; i++)
        signs |= splits[i + 1] | (splits[i + 1] - splits[i]);
    return signs >> 63;
}

static inline __attribute__((always_inline)) bool any_fault_inlined(const struct scan *scan,
                                                                    int64_t begin, int64_t end)
{
    if (scan->ascending)
        return any_decrease(scan->data, begin, end);
    if (!dtype_is_float(scan->dtype) && scan->lowest > scan->highest)
        return true;
    switch (scan->dtype) {
    case O3L_F32:
        ANY_OUTSIDE(float, int32_t, scan->lowest_real, scan->highest_real);
    case O3L_F64:
        ANY_OUTSIDE(double, double, scan->lowest_real, scan->highest_real);
    case O3L_I8:
        ANY_OUTSIDE(int8_t, int8_t, scan->lowest, scan->highest);
    case O3L_I16:
        ANY_OUTSIDE(int16_t, int16_t, scan->lowest, scan->highest);
    case O3L_I32:
        ANY_OUTSIDE(int32_t, int32_t, scan->lowest, scan->highest);
    case O3L_U8:
        ANY_OUTSIDE(uint8_t, int8_t, scan->lowest, scan->highest);
    case O3L_U16:
        ANY_OUTSIDE(uint16_t, int16_t, scan->lowest, scan->highest);
    case O3L_U32:
        ANY_OUTSIDE(uint32_t, int32_t, scan->lowest, scan->highest);
    case O3L_U64:
        ANY_OUTSIDE(uint64_t, int64_t, scan->lowest,
                    scan->highest == INT64_MAX ? UINT64_MAX : (uint64_t)scan->highest);
    default:
        ANY_OUTSIDE(int64_t, int64_t, scan->lowest, scan->highest);
    }
}

#ifdef __x86_64__
__attribute__((target("avx2"))) static bool any_fault_avx2(const struct scan *scan, int64_t begin,
                                                           int64_t end)
{
    return any_fault_inlined(scan, begin, end);
}
#endif

static bool any_fault(const struct scan *scan, int64_t begin, int64_t end)
{
#ifdef __x86_64__
    if (scan->cpu_level >= O3L_CPU_AVX2)
        return any_fault_avx2(scan, begin, end);
#endif
    return any_fault_inlined(scan, begin, end);
}

static int scan_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct scan *scan = context;
    int64_t first = scan->first_fault;
    if (begin >= first || !any_fault(scan, begin, end))
        return O3L_OK;
    while (begin < end - 1 && !any_fault(scan, begin, begin + 1))
        begin++;
    while (begin < first && !atomic_compare_exchange_weak(&scan->first_fault, &first, begin)) {
    }
    return O3L_OK;
}

/* The lowest place with a fault, or `count`. */
static int64_t find_fault(struct frame *frame, struct scan *scan, int64_t count)
{
    atomic_init(&scan->first_fault, count);
    scan->cpu_level = frame->caller.call.cpu_level;
    if (count <= GRAIN)
        scan_piece(NULL, scan, 0, count);
    else
        o3l_parallel_for(&frame->caller.call, count, GRAIN, scan_piece, scan);
    return scan->first_fault;
}

int check_splits(struct frame *frame, struct place place, const o3l_array *array)
{
    const struct rule *rule = &place.parameter->rule;
    const int64_t *splits = array->data;
    int64_t rows = array->size - 1, total = INT64_MAX;
    bool whole = rule->splits == SPLITS_OF, has_total = evaluate(frame, rule->total.expr, &total);
    if (whole ? splits[0] != 0 : splits[0] < 0)
        return refuse(frame, place, "must start at %s0, got %" PRId64, whole ? "" : "or after ",
                      splits[0]);
    int64_t row = rows <= GRAIN && !any_decrease(array->data, 0, rows)
                      ? rows
                      : find_fault(frame, &(struct scan){.data = splits, .ascending = true}, rows);
    if (row < rows)
        return refuse(frame, place,
                      "must not decrease, got %" PRId64 " and then %" PRId64 " at [%" PRId64 "]",
                      splits[row], splits[row + 1], row + 1);
    if (has_total && (whole ? splits[rows] != total : splits[rows] > total)) {
        struct text sizes = LOCAL_TEXT(400);
        explain_expression(&sizes, frame, rule->total.expr);
        return refuse(frame, place, "must end at %s%s, got %" PRId64 "%s",
                      whole ? "" : "or before ", rule->total.text, splits[rows], sizes.data);
    }
    return frame->status;
}

static void set_integer_range(const struct frame *frame, const struct rule *rule, struct scan *scan)
{
    dtype_range(scan->dtype, &scan->lowest, &scan->highest);
    int64_t low, high;
    bool empty = false;
    if (rule->low.expr && !rule->low.expr->is_real && evaluate(frame, rule->low.expr, &low)) {
        empty |= __builtin_add_overflow(low, rule->low.open, &low);
        scan->lowest = low > scan->lowest ? low : scan->lowest;
    }
    if (rule->high.expr && !rule->high.expr->is_real && evaluate(frame, rule->high.expr, &high)) {
        empty |= __builtin_sub_overflow(high, rule->high.open, &high);
        scan->highest = high < scan->highest ? high : scan->highest;
    }
    /* A fraction can bound integers where a type variable has floats too. */
    double real;
    if (rule->low.expr && rule->low.expr->is_real && evaluate_real(frame, rule->low.expr, &real)) {
        double least = rule->low.open ? floor(real) + 1 : ceil(real);
        empty |= !(least < 0x1p63);
        if (!empty && least > (double)scan->lowest)
            scan->lowest = (int64_t)least;
    }
    if (rule->high.expr && rule->high.expr->is_real &&
        evaluate_real(frame, rule->high.expr, &real)) {
        double most = rule->high.open ? ceil(real) - 1 : floor(real);
        empty |= !(most >= -0x1p63);
        if (!empty && most < (double)scan->highest)
            scan->highest = (int64_t)most;
    }
    if (empty) {
        scan->lowest = 1;
        scan->highest = 0;
    }
}

/* The outermost value of `dtype` that the bound admits; `inward` is +inf for a lower bound. */
static double real_limit(const struct frame *frame, const struct rule *rule,
                         const struct bound *bound, o3l_dtype dtype, float inward)
{
    double limit = -inward, largest = dtype == O3L_F32 ? FLT_MAX : DBL_MAX;
    double given;
    if (bound->expr && evaluate_real(frame, bound->expr, &given)) {
        limit = given;
        if (dtype == O3L_F32)
            limit = bound->open ? nextafterf((float)limit, inward) : (float)limit;
        else if (bound->open)
            limit = nextafter(limit, inward);
    }
    return rule->finite && limit == -inward ? copysign(largest, limit) : limit;
}

/* Unsigned values come back in range; those of 64 bits as their bits. */
static int64_t integer_at(const void *data, o3l_dtype dtype, int64_t place)
{
    int64_t bytes = o3l_item_bytes(dtype);
    int64_t value = bytes == 1   ? ((const int8_t *)data)[place]
                    : bytes == 2 ? ((const int16_t *)data)[place]
                    : bytes == 4 ? ((const int32_t *)data)[place]
                                 : ((const int64_t *)data)[place];
    return dtype_is_signed(dtype) ? value
                                  : (int64_t)((uint64_t)value & UINT64_MAX >> (64 - 8 * bytes));
}

static int check_sum(struct frame *frame, struct place place, const o3l_array *array)
{
    const struct formula *total = &place.parameter->rule.total;
    int64_t wanted;
    if (!evaluate(frame, total->expr, &wanted))
        return O3L_OK;
    __int128 sum = 0;
    for (int64_t i = 0; i < array->size; i++) {
        int64_t value = integer_at(array->data, array->dtype, i);
        sum += array->dtype == O3L_U64 ? (__int128)(uint64_t)value : value;
        if ((i + 1) % GRAIN == 0 && o3l_poll(&frame->caller.call))
            return O3L_FAILED;
    }
    if (sum == wanted)
        return O3L_OK;
    struct text text = LOCAL_TEXT(500);
    if (sum == (int64_t)sum)
        text_add(&text, "%" PRId64, (int64_t)sum);
    else
        text_add_real(&text, (double)sum);
    explain_expression(&text, frame, total->expr);
    return refuse(frame, place, "must sum to %s, got %s", total->text, text.data);
}

static void add_element(struct text *text, const struct scan *scan, int64_t place)
{
    const char *at = (const char *)scan->data + place * o3l_item_bytes(scan->dtype);
    int64_t bytes = o3l_item_bytes(scan->dtype);
    if (dtype_is_float(scan->dtype)) {
        text_add_real(text, bytes == 4 ? *(const float *)at : *(const double *)at);
        return;
    }
    int64_t value = integer_at(scan->data, scan->dtype, place);
    if (dtype_is_signed(scan->dtype))
        text_add(text, "%" PRId64, value);
    else
        text_add(text, "%" PRIu64, (uint64_t)value);
}

COLD static int refuse_element(struct frame *frame, struct place place, const struct scan *scan,
                               const o3l_array *array, int64_t fault)
{
    const struct rule *rule = &place.parameter->rule;
    const struct bound *low = &rule->low, *high = &rule->high;
    struct text text = LOCAL_TEXT(MESSAGE_BYTES);
    if (rule->finite)
        text_add(&text, "finite%s", low->text || high->text ? " and " : "");
    if (low->text && high->text)
        text_add(&text, "in %c%s, %s%c", "[("[low->open], low->text, high->text, "])"[high->open]);
    else if (low->text)
        text_add(&text, "%s %s", low->open ? ">" : ">=", low->text);
    else if (high->text)
        text_add(&text, "%s %s", high->open ? "<" : "<=", high->text);
    if (rule->unless.text)
        text_add(&text, " unless %s", rule->unless.text);
    text_add(&text, ", got ");
    add_element(&text, scan, fault);
    if (array && array->rank) {
        int64_t index[O3L_MAX_RANK];
        for (int axis = array->rank - 1; axis >= 0; fault /= array->shape[axis--])
            index[axis] = fault % array->shape[axis];
        text_add(&text, " at ");
        text_add_shape(&text, array->rank, index);
    }
    explain_expression(
        &text, frame,
        &(struct expr){.operation = EXPR_AND, .left = low->expr, .right = high->expr});
    return refuse(frame, place, "must be %s", text.data);
}

int check_limits(struct frame *frame, struct place place, const o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    const o3l_array *array = value->kind == O3L_KIND_ARRAY ? value->array : NULL;
    struct scan scan = {.data = array ? array->data : &value->integer,
                        .dtype = array                         ? array->dtype
                                 : value->kind == O3L_KIND_INT ? O3L_I64
                                                               : O3L_F64};
    if (dtype_is_float(scan.dtype)) {
        scan.lowest_real = real_limit(frame, rule, &rule->low, scan.dtype, INFINITY);
        scan.highest_real = real_limit(frame, rule, &rule->high, scan.dtype, -INFINITY);
    } else {
        set_integer_range(frame, rule, &scan);
    }
    int64_t count = array ? array->size : 1, fault = find_fault(frame, &scan, count);
    if (fault < count)
        return refuse_element(frame, place, &scan, array, fault);
    return array && rule->total.expr && frame->status == O3L_OK ? check_sum(frame, place, array)
                                                                : frame->status;
}
