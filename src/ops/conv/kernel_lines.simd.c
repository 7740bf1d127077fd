#include "kernel_lines.h"

#include "core/simd/simd.h"

#if REAL_BYTES == 4 /* Cells are int32. */

static int64_t lower_bound(const struct line_search *search, int64_t x, int64_t y, int64_t low,
                           int64_t high)
{
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (search->y[middle] == y ? search->x[middle] < x : search->y[middle] < y)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* A rectangle of cells on one plane, edges included. A site's kernel cell is its y * width + x,
 * plus the offset. */
struct patch {
    ivec top, bottom, left, right;
    uint32_t cell_offset;
};

/* Moves the cursor toward the patch. If the patch ends within the vector of sites that was at the
 * cursor, lists them and returns true. */
ALWAYS_INLINE bool search_patch(const struct line_search *search, struct patch patch, int64_t end,
                                int64_t *cursor, struct pair_list *pairs)
{
    int64_t at = *cursor;
    ivec x = (ivec)load(search->x + at), y = (ivec)load(search->y + at);
    ivec too_left = x<patch.left, too_right = x> patch.right;
    lane_set on_plane = lanes_below(end - at);
    lane_set before = on_plane & lanes_of((y < patch.top) | ((y == patch.top) & too_left));
    lane_set passed = on_plane & ~lanes_of((y > patch.bottom) | ((y == patch.bottom) & too_right));
    *cursor += lane_count(before);
    if (passed == ALL_LANES)
        return false;
    lane_set found = passed & ~(before | lanes_of(too_left | too_right));
    store_packed(pairs->inputs + pairs->count, load(search->rows + at), found);
    store_packed(pairs->kernel_cells + pairs->count,
                 (vec)((uvec)y * (uint32_t)search->width + (uvec)x + patch.cell_offset), found);
    pairs->count += lane_count(found);
    return true;
}

/* Lists the sites on one line of the patch, which lie side by side. Returns the place of the first
 * that is not before them. */
ALWAYS_INLINE int64_t search_line(const struct line_search *search, struct patch patch, int32_t row,
                                  int64_t at, int64_t end, struct pair_list *pairs)
{
    for (int64_t cursor = at;; at += LANES) {
        ivec x = (ivec)load(search->x + at), y = (ivec)load(search->y + at);
        /* A site comes before a cell if its y is less, or equal with a lesser x. */
        ivec above = y < row, on_line = y == row;
        int64_t before = __builtin_ctz(~lanes_of(above | (on_line & (x < patch.left))));
        int64_t passed = __builtin_ctz(~lanes_of(above | (on_line & (x <= patch.right))));
        before = smaller(before, end - at);
        passed = smaller(passed, end - at);
        uint32_t offset = patch.cell_offset + (uint32_t)row * (uint32_t)search->width;
        store(pairs->inputs + pairs->count, load(search->rows + at + before));
        store(pairs->kernel_cells + pairs->count,
              (vec)((uvec)load(search->x + at + before) + offset));
        pairs->count += passed - before;
        cursor += before;
        if (__builtin_expect(passed < LANES, 1))
            return cursor;
    }
}

void VARIANT(search_lines)(const struct line_search *given, int64_t begin, int64_t end,
                           const struct kernel_plane *planes, int64_t plane_count, int64_t *cursors,
                           struct pair_list *list, int64_t *ends)
{
    const struct line_search search = *given;
    struct pair_list pairs = *list;
    /* A cursor is placed on first use, since sparse sites leave most lines of a kernel unused. */
    memset(cursors, -1, (size_t)(plane_count * search.height) * sizeof *cursors);
    for (int64_t output = begin; output < end; output++) {
        int64_t x = search.output_x[output] - search.left,
                y = search.output_y[output] - search.above;
        /* No site lies beyond int32. */
        int64_t top = larger(y, INT32_MIN), bottom = smaller(y + search.height - 1, INT32_MAX);
        struct patch patch = {.top = splat_int((int32_t)top),
                              .bottom = splat_int((int32_t)bottom),
                              .left = splat_int((int32_t)larger(x, INT32_MIN)),
                              .right =
                                  splat_int((int32_t)smaller(x + search.width - 1, INT32_MAX))};
        for (int64_t i = 0; i < plane_count; i++) {
            struct kernel_plane plane = planes[i];
            int64_t line_offset = i * search.height - y, cursor = cursors[line_offset + top];
            if (__builtin_expect(cursor < 0, 0))
                cursor = lower_bound(given, x, top, plane.begin, plane.end);
            patch.cell_offset = (uint32_t)(plane.first_cell - y * search.width - x);
            /* Where the sites are sparse, one vector holds all lines of the patch. */
            if (cursors[line_offset + bottom] - cursor < LANES - 2 &&
                search_patch(&search, patch, plane.end, &cursor, &pairs)) {
                cursors[line_offset + top] = cursor;
                continue;
            }
            /* No line waits for the one before it, so their searches overlap in the processor. */
            for (int64_t row = top; row <= bottom; row++) {
                int64_t own = cursors[line_offset + row];
                own = own < 0 ? lower_bound(given, x, row, cursor, plane.end) : larger(own, cursor);
                cursors[line_offset + row] =
                    search_line(&search, patch, (int32_t)row, own, plane.end, &pairs);
            }
        }
        ends[output - begin] = pairs.count;
    }
    list->count = pairs.count;
}

#endif
