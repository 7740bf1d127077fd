/* The inner loops of the kernels, each alone, for neon_cycles.py. A pass of each loop does the same
 * work on any back end. */
#include "core/matrix/matrix_block.h"
#include "core/simd/transpose.h"
#include "core/tree/ranks.h"

#define EACH_PASS _Pragma("clang loop unroll(disable)") for (int64_t i = 0; i < count; i++)

/* One step of a full block. neon_cycles.py divides by its width, which follows the registers. */
void matrix_block(const real *const *left, const vec *right, vec *out, int64_t count)
{
    vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
    int height = full_height(MAX_BLOCK_WIDTH);
    clear_block(height, MAX_BLOCK_WIDTH, sums);
    EACH_PASS
        multiply_step(BY_ROWS, height, MAX_BLOCK_WIDTH, left, 0, i, LANES, right, sums);
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < MAX_BLOCK_WIDTH; v++)
            out[r * MAX_BLOCK_WIDTH + v] = sums[r][v];
}

int64_t radius_search(const vec *points, vec query, vec limit, real *out, int64_t count)
{
    int64_t found = 0;
    EACH_PASS {
        vec x = points[4 * i] - query[0], y = points[4 * i + 1] - query[1];
        vec z = points[4 * i + 2] - query[2];
        lane_set near = lanes_at_most(x * x + y * y + z * z, limit);
        store_packed(out + found, points[4 * i + 3], near);
        found += lane_count(near);
    }
    return found;
}

void tree_split(const vec *points, vec plane, real *left, real *right, int64_t count)
{
    EACH_PASS {
        lane_set below = lanes_at_most(points[4 * i], plane);
        UNROLLED_FOR (int column = 0; column < 4; column++) {
            vec values = points[4 * i + column];
            store_packed(left + 256 * column, values, below);
            store_packed(right + 256 * column, values, below ^ ALL_LANES);
        }
        left += lane_count(below);
        right += LANES - lane_count(below);
    }
}

void sorting_network(ranks *lists, int64_t count)
{
    EACH_PASS {
        ranks *list = lists + 8 * i;
        UNROLLED_FOR (int step = 4; step > 0; step /= 2)
            UNROLLED_FOR (int place = 0; place < 8; place++)
                if (!(place & step))
                    order_ranks(&list[place], &list[place + step]);
    }
}

void voxel_cells(const vec *points, vec size, ivec *out, int64_t count)
{
    EACH_PASS
        out[i] = __builtin_convertvector(clamp(round_down(points[i] * size), -size, size), ivec);
}

void lowest_lane(const vec *values, real *out, int64_t count)
{
    EACH_PASS
        out[i] = lowest(values[i]);
}

void horizontal_sum(const vec *values, real *out, int64_t count)
{
    EACH_PASS
        out[i] = sum_of_lanes(values[i]);
}

void transposition(vec *squares, int64_t count)
{
    EACH_PASS
        transpose(squares + LANES * i);
}
