/* Least-squares planes through a few points. Each lane has a plane of its own, so its sums are the
 * same for every vector width. For the f32 variants of *.simd.c files. */
#ifndef LOCAL_PLANES_H
#define LOCAL_PLANES_H

#include "core/simd/arithmetic.h"
#include "ground.h"

enum { MOST_SAMPLES = 49 };

/* Points relative to each lane's centre. Those that a lane does not have are zeros. */
struct samples {
    int count;
    ivec counts;
    vec x[MOST_SAMPLES], y[MOST_SAMPLES], z[MOST_SAMPLES], weights[MOST_SAMPLES];
};

/* z = level + slope_x x + slope_y y. The roughness is the weighted root mean square of the rest. */
struct planes {
    vec level, slope_x, slope_y, roughness;
};

ALWAYS_INLINE void clear_samples(struct samples *samples)
{
    samples->count = 0;
    samples->counts = splat_int(0);
}

/* Gives a lane the positions that `chosen` lists. */
ALWAYS_INLINE void set_samples(struct samples *samples, int lane, struct position center,
                               const struct position *positions, const int32_t *chosen, int count)
{
    for (; samples->count < count; samples->count++)
        samples->x[samples->count] = samples->y[samples->count] = samples->z[samples->count] =
            splat(0);
    float *x = (float *)samples->x + lane, *y = (float *)samples->y + lane;
    float *z = (float *)samples->z + lane;
    for (int64_t i = 0; i < count; i++) {
        x[i * LANES] = (float)(positions[chosen[i]].x - center.x);
        y[i * LANES] = (float)(positions[chosen[i]].y - center.y);
        z[i * LANES] = (float)(positions[chosen[i]].z - center.z);
    }
    samples->counts[lane] = count;
}

/* The weights fall with the fourth power of the distance, from about `unit` on. */
ALWAYS_INLINE void weigh_by_distance(struct samples *samples, float unit)
{
    for (int i = 0; i < samples->count; i++) {
        vec square = samples->x[i] * samples->x[i] + samples->y[i] * samples->y[i];
        vec root = unit * unit / (square + 0.75F * unit * unit);
        samples->weights[i] = choose(samples->counts > i, root * root, splat(0));
    }
}

ALWAYS_INLINE vec height_above(const struct samples *samples, int i, const struct planes *planes)
{
    return samples->z[i] - planes->level - planes->slope_x * samples->x[i] -
           planes->slope_y * samples->y[i];
}

ALWAYS_INLINE vec steepness(const struct planes *planes)
{
    return square_root(planes->slope_x * planes->slope_x + planes->slope_y * planes->slope_y);
}

/* A ridge term keeps a plane level along a direction without data, the more so the further it must
 * reach. Solving again from the first answer takes the bias out of the other directions. */
ALWAYS_INLINE struct planes fit_planes(const struct samples *samples, const vec *weights,
                                       bool through_center)
{
    vec total = splat(1e-30F), x = {0}, y = {0}, z = {0};
    for (int i = 0; i < samples->count; i++) {
        total += weights[i];
        if (!through_center) {
            x += weights[i] * samples->x[i];
            y += weights[i] * samples->y[i];
            z += weights[i] * samples->z[i];
        }
    }
    vec share = 1 / total, xx = {0}, xy = {0}, yy = {0}, xz = {0}, yz = {0};
    x *= share, y *= share, z *= share;
    for (int i = 0; i < samples->count; i++) {
        vec dx = samples->x[i] - x, dy = samples->y[i] - y, dz = samples->z[i] - z;
        vec weighted_x = weights[i] * share * dx, weighted_y = weights[i] * share * dy;
        xx += weighted_x * dx, xy += weighted_x * dy, yy += weighted_y * dy;
        xz += weighted_x * dz, yz += weighted_y * dz;
    }
    vec ridge = 0.01F + 0.005F * (x * x + y * y) + 0.005F * (xx + yy);
    vec scale = 1 / (xx + yy + 2 * ridge); /* keeps the products in range */
    xx = (xx + ridge) * scale, yy = (yy + ridge) * scale, xy *= scale;
    vec inverse = scale / (xx * yy - xy * xy), squares = {0};
    struct planes planes = {0};
    for (int pass = 0; pass < 2; pass++) {
        vec along_x = xz + ridge * planes.slope_x, along_y = yz + ridge * planes.slope_y;
        planes.slope_x = (along_x * yy - along_y * xy) * inverse;
        planes.slope_y = (along_y * xx - along_x * xy) * inverse;
    }
    planes.level = z - planes.slope_x * x - planes.slope_y * y;
    for (int i = 0; i < samples->count; i++) {
        vec height = height_above(samples, i, &planes);
        squares += weights[i] * share * height * height;
    }
    planes.roughness = square_root(squares);
    return planes;
}

/* Fits again, with little weight on the samples that are over `tolerance` from the planes. */
ALWAYS_INLINE struct planes refit_planes(const struct samples *samples, const struct planes *planes,
                                         vec tolerance, bool through_center)
{
    vec weights[MOST_SAMPLES], inverse = 1 / tolerance;
    for (int i = 0; i < samples->count; i++) {
        vec error = minimum(absolute(height_above(samples, i, planes)) * inverse, splat(1e4F));
        vec root = 1 / (1 + error * error);
        weights[i] = samples->weights[i] * root * root;
    }
    return fit_planes(samples, weights, through_center);
}

/* How many of the keys are below one. They are padded with INT32_MAX to whole vectors. */
ALWAYS_INLINE int rank_among(const int32_t *keys, int count, int32_t key)
{
    int rank = 0;
    for (int i = 0; i < count; i += LANES)
        rank += lane_count(lanes_of((ivec)load(keys + i) < key));
    return rank;
}

/* A search for the cells whose positions are nearest in x and y, up to MAX_WINDOW_RADIUS away. */
struct nearest_cells {
    struct window window;
    const struct position *positions;
    const bool *is_left_out; /* or NULL */
    int radius;              /* that the last search needed; the next one starts from it */
};

/* Lists up to `wanted`, nearest first and without the cell at `key`, and returns how many. */
int VARIANT(find_nearest_cells)(struct nearest_cells *search, int64_t key, struct position center,
                                int wanted, int32_t *nearest);

#endif
