/* Checks each function of vector.h against plain C. Compiled as a variant is; prints what fails. */
#include <open3dlike/vector.h>
#include <stdio.h>

static int failures;
#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : (failures++, (void)printf("line %d: %s\n", __LINE__, #condition)))

static void check_sets_of_lanes(void)
{
    o3l_vec v = __builtin_convertvector(o3l_lane_numbers() + 1, o3l_vec);
    for (o3l_lane_set set = 0; set < 1U << O3L_LANES; set++) {
        o3l_ivec mask = {0};
        for (int lane = 0; lane < O3L_LANES; lane++)
            mask[lane] = -(o3l_lane_int)(set >> lane & 1);
        o3l_vec chosen = o3l_choose(mask, -v, v);
        o3l_real packed[O3L_LANES];
        o3l_store_packed(packed, v, set);
        int count = 0;
        for (int lane = 0; lane < O3L_LANES; lane++) {
            EXPECT(chosen[lane] == (mask[lane] ? -v[lane] : v[lane]));
            if (mask[lane])
                EXPECT(packed[count++] == v[lane]);
        }
        EXPECT(o3l_lanes_of(mask) == set);
        EXPECT(o3l_lanes_at_most(chosen, -v) == set);
        EXPECT(o3l_any_lane(mask) == (set != 0));
        EXPECT(o3l_lane_count(set) == count);

        o3l_real least = chosen[0], most = chosen[0], sum = 0;
        for (int lane = 0; lane < O3L_LANES; lane++) {
            least = chosen[lane] < least ? chosen[lane] : least;
            most = chosen[lane] > most ? chosen[lane] : most;
            sum += chosen[lane];
        }
        EXPECT(o3l_lowest(chosen) == least && o3l_highest(chosen) == most);
        EXPECT(o3l_sum_of_lanes(chosen) == sum);
    }
}

static void check_tails(void)
{
    o3l_real from[O3L_LANES];
    for (int lane = 0; lane < O3L_LANES; lane++)
        from[lane] = (o3l_real)(lane + 1) / 3;
    for (volatile int count = 0; count <= O3L_LANES; count++) {
        o3l_real to[O3L_LANES + 1] = {0};
        o3l_vec loaded = o3l_load_first(from, count);
        o3l_store_first(to, o3l_load(from), count);
        for (int lane = 0; lane < O3L_LANES; lane++) {
            o3l_real expected = lane < count ? from[lane] : 0;
            EXPECT(loaded[lane] == expected && to[lane] == expected);
        }
        EXPECT(to[O3L_LANES] == 0);
        EXPECT(o3l_lanes_of(o3l_first_lanes(count)) == o3l_lanes_below(count));
    }
}

static void check_arithmetic(void)
{
    static volatile const double values[] = {
        0, 0.5, 1, 1.5, 2.5, 1e-30, 8388607.5, 8388609, 4503599627370495.5, 1e30, INFINITY};
    for (size_t i = 0; i < 2 * sizeof values / sizeof *values; i++) {
        o3l_real x = (o3l_real)(i % 2 ? -values[i / 2] : values[i / 2]);
        o3l_vec v = o3l_splat(x), one = o3l_splat(1);
        EXPECT(o3l_round_down(v)[1] == (o3l_real)floor(x));
        EXPECT(o3l_square_root(o3l_absolute(v))[1] == (o3l_real)sqrt(fabs(x)));
        EXPECT(o3l_minimum(v, one)[1] == (x < 1 ? x : 1));
        EXPECT(o3l_maximum(v, one)[1] == (x > 1 ? x : 1));
        EXPECT(o3l_minimum_double(x + (o3l_dvec){0}, (o3l_dvec){1})[0] == (x < 1 ? x : 1));
        EXPECT(o3l_maximum_double(x + (o3l_dvec){0}, (o3l_dvec){1})[0] == (x > 1 ? x : 1));
    }
    volatile uint32_t high_bit = 1U << 31;
    o3l_u32vec high = high_bit + (o3l_u32vec){0}, mixed = {1, UINT32_MAX};
    EXPECT(o3l_minimum_uint32(mixed, high)[0] == 1 &&
           o3l_minimum_uint32(mixed, high)[1] == high_bit);
    EXPECT(o3l_maximum_uint32(mixed, high)[0] == high_bit);
    EXPECT(o3l_maximum_uint32(mixed, high)[1] == UINT32_MAX);
    volatile o3l_real nan = NAN, step = REAL_BYTES == 4 ? 0x1p-20 : 0x1p-40;
    EXPECT(o3l_clamp(o3l_splat(nan), o3l_splat(2), o3l_splat(3))[1] == 2);
    volatile o3l_ivec signalling = (o3l_ivec)o3l_splat(INFINITY) | 1;
    EXPECT(o3l_minimum((o3l_vec)signalling, o3l_splat(2))[1] == 2);
    EXPECT(o3l_maximum((o3l_vec)signalling, o3l_splat(2))[1] == 2);
    o3l_vec residue = o3l_multiply_add(o3l_splat(1 + step), o3l_splat(1 - step), o3l_splat(-1));
    EXPECT(residue[1] == (O3L_HAS_FUSED_MULTIPLY_ADD ? -step * step : 0));
}

int main(void)
{
    check_sets_of_lanes();
    check_tails();
    check_arithmetic();
    return failures != 0;
}
