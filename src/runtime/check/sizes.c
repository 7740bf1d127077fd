#include "check/sizes.h"

#include "check/evaluate.h"

bool count_elements(o3l_array *array)
{
    /* As in NumPy, the other axes of an empty array must not overflow either. */
    int64_t size = 1, bytes;
    bool empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t length = array->shape[axis];
        empty |= length == 0;
        if (length < 0 || (length && __builtin_mul_overflow(size, length, &size)))
            return false;
    }
    array->size = empty ? 0 : size;
    return !__builtin_mul_overflow(size, o3l_item_bytes(array->dtype), &bytes);
}

static void bind_size(struct frame *frame, int size, struct size value)
{
    frame->sizes[size] = value;
    frame->known_sizes |= (uint64_t)1 << size;
}

const struct size *size_so_far(const struct frame *frame, int size)
{
    if (is_known(frame, size))
        return &frame->sizes[size];
    return is_known(frame, MAX_SIZES + size) ? &frame->symbols[size].size : NULL;
}

/* A symbol fits anything, and the first one stands for the size until a length does. */
COLD static void bind_symbol(struct frame *frame, int size, struct symbol symbol)
{
    if (!frame->symbols || size == NOWHERE || size_so_far(frame, size))
        return;
    frame->symbols[size] = symbol;
    frame->known_sizes |= (uint64_t)1 << (MAX_SIZES + size);
}

static bool may_be_equal(int64_t a, int64_t b)
{
    return a == b || a < 0 || b < 0;
}

static bool match_group(struct frame *frame, const struct parameter *source, int size, int rank,
                        const int64_t *axes)
{
    struct size group = {1, axes, rank, source};
    for (int axis = 0; axis < rank && group.value != O3L_UNKNOWN; axis++)
        group.value = axes[axis] < 0 ? O3L_UNKNOWN : group.value * axes[axis];
    const struct size *earlier = size_so_far(frame, size);
    bool has_axes = earlier && earlier->rank != NOWHERE;
    if (earlier && !(has_axes ? earlier->rank == rank : may_be_equal(earlier->value, group.value)))
        return false;
    for (int axis = 0; has_axes && axis < rank; axis++)
        if (!may_be_equal(earlier->axes[axis], axes[axis]))
            return false;
    if (group.value == O3L_UNKNOWN) {
        bind_symbol(frame, size, (struct symbol){.size = group});
    } else if (!is_known(frame, size)) {
        bind_size(frame, size, group);
    } else if (!has_axes) {
        frame->sizes[size].axes = axes;
        frame->sizes[size].rank = rank;
    }
    return true;
}

static inline bool match_axis(struct frame *frame, const struct parameter *source,
                              const struct axis *axis, int64_t length)
{
    if (length < 0) {
        bind_symbol(frame, axis->size,
                    (struct symbol){{length, NULL, NOWHERE, source}, axis->offset});
        return true;
    }
    if (axis->size == NOWHERE)
        return !axis->length || axis->length->operation != EXPR_NUMBER ||
               axis->length->number == length;
    length -= axis->offset;
    if (is_known(frame, axis->size))
        return frame->sizes[axis->size].value == length;
    bind_size(frame, axis->size, (struct size){length, NULL, NOWHERE, source});
    return length >= 0;
}

static bool match_one(struct frame *frame, const struct parameter *source,
                      const struct shape *shape, int rank, const int64_t *axes)
{
    int extra = rank - shape->count;
    if (shape->group == NOWHERE ? extra != 0 : extra < -1)
        return false;
    for (int i = 0; i < shape->count; i++)
        if (!(i == shape->group
                  ? match_group(frame, source, shape->axes[i].size, extra + 1, axes + i)
                  : match_axis(frame, source, &shape->axes[i],
                               axes[i > shape->group ? i + extra : i])))
            return false;
    /* Formulas come last, since they may use a size that a later axis binds. */
    for (int i = 0; shape->has_formulas && i < shape->count; i++) {
        const struct axis *axis = &shape->axes[i];
        if (!axis->length || axis->size != NOWHERE)
            continue;
        int64_t wanted, length = axes[i > shape->group ? i + extra : i];
        if (length >= 0 && evaluate(frame, axis->length, &wanted) && wanted != length)
            return false;
    }
    return true;
}

__attribute__((noinline)) static bool match_any(struct frame *frame, const struct parameter *source,
                                                const struct shape *shape, int rank,
                                                const int64_t *axes)
{
    uint64_t known_before = frame->known_sizes;
    for (const struct shape *each = shape; each; each = each->alternative) {
        if (match_one(frame, source, each, rank, axes))
            return true;
        frame->known_sizes = known_before;
    }
    return !shape;
}

bool match_shape(struct frame *frame, const struct parameter *source, const struct shape *shape,
                 int rank, const int64_t *axes)
{
    if (!shape || shape->alternative || shape->has_formulas || shape->group != NOWHERE)
        return match_any(frame, source, shape, rank, axes);
    uint64_t known_before = frame->known_sizes;
    bool fits = rank == shape->count;
    for (int i = 0; fits && i < rank; i++)
        fits = match_axis(frame, source, &shape->axes[i], axes[i]);
    if (!fits)
        frame->known_sizes = known_before;
    return fits;
}

/* An open size with a number added, as in `3 + C`, counts as 0. */
static bool length_without_data(const struct frame *frame, const struct axis *axis, int64_t *length)
{
    *length = axis->offset;
    return axis->length && (evaluate(frame, axis->length, length) || axis->offset > 0) &&
           *length >= 0;
}

bool reshape_empty_list(struct frame *frame, const struct parameter *source, o3l_array *array)
{
    int64_t *axes = frame_take(frame, O3L_MAX_RANK * sizeof *axes);
    for (const struct shape *shape = shapes_of(frame, &source->rule); axes && shape;
         shape = shape->alternative) {
        int rank = 1;
        axes[0] = 0;
        while (rank < shape->count && length_without_data(frame, &shape->axes[rank], &axes[rank]))
            rank++;
        o3l_array reshaped = *array;
        reshaped.shape = axes;
        reshaped.strides = NULL;
        reshaped.rank = rank;
        if (rank == shape->count && count_elements(&reshaped) &&
            match_shape(frame, source, shape, rank, axes)) {
            *array = reshaped;
            return true;
        }
    }
    return false;
}
