#include "kernel_lines.h"

#include "core/simd/simd.h"

#if REAL_BYTES == 4 /* Cells are int32. */

static int64_t corner_of(const struct line_search *search, int64_t output, int axis)
{
    return search->outputs[axis][output] * search->stride[axis] - search->padding[axis];
}

static int64_t first_input_from(const struct line_search *search, const int64_t *cell, int64_t low,
                                int64_t high)
{
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        int axis = 2;
        while (axis && search->inputs[axis][middle] == cell[axis])
            axis--;
        if (search->inputs[axis][middle] < cell[axis])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The inputs on one plane that the kernel covers: from `left` to `right` on some of its lines. */
struct patch {
    ivec plane, top, bottom, left, right;
    uvec cell_offset;
};

/* Lists the patch's inputs among the vector of them `at` that place, and moves the cursor past
 * those before it. False if it may go on after them; then, with `whole`, it lists none. */
ALWAYS_INLINE bool search_vector(const struct line_search *search, struct patch patch, int64_t at,
                                 int64_t last, bool whole, int64_t *cursor, struct pair_list *pairs)
{
    ivec x = (ivec)load(search->inputs[0] + at), y = (ivec)load(search->inputs[1] + at);
    ivec z = (ivec)load(search->inputs[2] + at);
    lane_set in_item = lanes_below(last - at), on_plane = lanes_of(z == patch.plane) & in_item;
    lane_set earlier = lanes_of(z < patch.plane) & in_item;
    lane_set too_left = lanes_of(x < patch.left), too_right = lanes_of(x > patch.right);
    lane_set before =
        earlier | (on_plane & (lanes_of(y < patch.top) | (lanes_of(y == patch.top) & too_left)));
    lane_set after = lanes_of(y > patch.bottom) | (lanes_of(y == patch.bottom) & too_right);
    lane_set passed = earlier | (on_plane & ~after);
    *cursor += lane_count(before);
    if (whole && passed == ALL_LANES)
        return false;
    lane_set found = passed & ~(before | too_left | too_right);
    uvec cells = (uvec)y * (uint32_t)search->size[0] + (uvec)x + patch.cell_offset;
    store_packed(pairs->inputs + pairs->count, load(search->inputs[3] + at), found);
    store_packed(pairs->kernel_cells + pairs->count, (vec)cells, found);
    pairs->count += lane_count(found);
    return passed != ALL_LANES;
}

void VARIANT(search_lines)(const struct line_search *given, int64_t begin, int64_t end,
                           int64_t first, int64_t last, int64_t *cursors, struct pair_list *list,
                           int64_t *ends)
{
    const struct line_search search = *given;
    struct pair_list pairs = *list;
    /* A cursor is placed on first use, since sparse inputs leave most lines of a kernel unused. */
    memset(cursors, -1, (size_t)(search.size[1] * search.size[2]) * sizeof *cursors);
    for (int64_t output = begin; output < end; output++) {
        int64_t x = corner_of(&search, output, 0), y = corner_of(&search, output, 1);
        int64_t z = corner_of(&search, output, 2);
        /* No input lies beyond int32. */
        int64_t top = clamped(y, INT32_MIN, INT32_MAX),
                bottom = smaller(y + search.size[1] - 1, INT32_MAX);
        int64_t last_plane = smaller(z + search.size[2] - 1, INT32_MAX);
        struct patch patch = {.top = splat_int((int32_t)top),
                              .bottom = splat_int((int32_t)bottom),
                              .left = splat_int((int32_t)clamped(x, INT32_MIN, INT32_MAX)),
                              .right =
                                  splat_int((int32_t)smaller(x + search.size[0] - 1, INT32_MAX))};
        for (int64_t plane = clamped(z, INT32_MIN, INT32_MAX); plane <= last_plane; plane++) {
            int64_t line_offset = (plane - z) * search.size[1] - y,
                    cursor = cursors[line_offset + top];
            if (__builtin_expect(cursor < 0, 0))
                cursor = first_input_from(given, (int64_t[]){x, top, plane}, first, last);
            patch.plane = splat_int((int32_t)plane);
            patch.cell_offset = (uint32_t)(line_offset * search.size[0] - x) + (uvec){0};
            /* In a scan, one vector usually holds all lines of the plane. */
            bool done = search_vector(&search, patch, cursor, last, true, &cursor, &pairs);
            cursors[line_offset + top] = cursor;
            for (int64_t row = top; !done && row <= bottom; row++) {
                struct patch line = patch;
                line.top = line.bottom = splat_int((int32_t)row);
                int64_t saved = cursors[line_offset + row];
                cursor = saved < 0
                             ? first_input_from(given, (int64_t[]){x, row, plane}, cursor, last)
                             : larger(saved, cursor);
                for (int64_t at = cursor;
                     !search_vector(&search, line, at, last, false, &cursor, &pairs);)
                    at += LANES;
                cursors[line_offset + row] = cursor;
            }
        }
        ends[output - begin] = pairs.count;
    }
    list->count = pairs.count;
}

#endif
