/* One pair sits in each lane. Nothing here is fused, so every level picks the same cells. */
#include "weights.h"

#include <float.h>

/* Enough pairs to hide the latency of the divisions, and few enough to stay in the L1 cache. */
enum { USUAL_WINDOW = 192, PAIRS_AHEAD = 32 };

#define SMALLEST (real)(REAL_BYTES == 4 ? FLT_MIN : DBL_MIN)
#define MAX_DISPLACEMENT (real)((REAL_BYTES == 4 ? FLT_MAX : DBL_MAX) / 16)

ALWAYS_INLINE vec with_sign_of(vec magnitude, vec sign)
{
    return (vec)((ivec)magnitude | ((ivec)sign & (ivec)splat((real)-0.0)));
}

/* atan(x) / atan(1) for x in [0, 1], by Taylor's series around 0 or 1. */
ALWAYS_INLINE vec octant_fraction(vec x)
{
    enum { TERMS = REAL_BYTES == 4 ? 9 : 20 };
    ivec upper = x > (real)0.41421356;
    vec z = choose(upper, (x - 1) / (x + 1), x), series = {0};
    UNROLLED_FOR (int term = TERMS - 1; term >= 0; term--)
        series = (real)1 / (real)(2 * term + 1) - z * z * series;
    return z * series * (real)1.2732395447351628 + choose(upper, splat(1), splat(0));
}

/* Both mappings grow in proportion to u, so lengths are taken relative to its longest axis, where
 * no square can overflow. */
ALWAYS_INLINE void ball_to_cube(vec u[3], enum mapping mapping)
{
    vec x = absolute(u[0]), y = absolute(u[1]), z = absolute(u[2]);
    vec major = maximum(x, y), longest = maximum(maximum(major, z), splat(SMALLEST));
    vec shrink = 1 / longest, unit_x = x * shrink, unit_y = y * shrink, unit_z = z * shrink;
    vec stretch = square_root(unit_x * unit_x + unit_y * unit_y + unit_z * unit_z);
    if (mapping == BALL_TO_CUBE_RADIAL) {
        UNROLLED_FOR (int axis = 0; axis < 3; axis++)
            u[axis] *= stretch;
        return;
    }
    vec length = longest * stretch, slope = minimum(x, y) / maximum(major, splat(SMALLEST));
    ivec in_cap = 3 * unit_z > 2 * stretch;
    vec widening = (1 + slope * slope) * 3 * stretch / maximum(stretch + unit_z, splat(SMALLEST));
    vec radius = choose(in_cap, major * square_root(widening), length);
    vec minor = radius * octant_fraction(slope);
    u[0] = with_sign_of(choose(x >= y, radius, minor), u[0]);
    u[1] = with_sign_of(choose(x >= y, minor, radius), u[1]);
    u[2] = with_sign_of(choose(in_cap, length, (real)1.5 * z), u[2]);
}

/* Returns how many pairs it took: those up to `end`, then whole rows while there is room. */
static int64_t gather(const struct convolution *convolution, int64_t row, int64_t begin,
                      int64_t end, struct window *window)
{
    const struct geometry geometry = *convolution->geometry;
    const struct pairs pairs = convolution->pairs;
    int64_t count = 0, columns = geometry.extent_columns;
    do {
        const real *centre = (const real *)geometry.row_positions + 3 * row;
        real x = centre[0], y = centre[1], z = centre[2];
        for (; begin + count < end; count++) {
            int64_t source = source_at(&pairs, begin + count);
            int64_t later =
                source_at(&pairs, smaller(begin + count + PAIRS_AHEAD, pairs.count - 1));
            __builtin_prefetch((const real *)geometry.source_positions + 3 * later);
            const real *position = (const real *)geometry.source_positions + 3 * source;
            window->displacements[0][count] = position[0] - x;
            window->displacements[1][count] = position[1] - y;
            window->displacements[2][count] = position[2] - z;
            if (geometry.extent_rows > 1) {
                const real *extent = (const real *)geometry.extents +
                                     columns * (geometry.centred_on_source ? source : row);
                UNROLLED_FOR (int axis = 0; axis < 3; axis++)
                    window->extents[axis][count] = extent[columns > 1 ? axis : 0];
            }
        }
        row++;
        end = row < pairs.row_count ? split_at(&pairs, row + 1) : INT64_MAX;
    } while (end <= begin + USUAL_WINDOW);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        store(&window->displacements[axis][count], splat(0));
        store(&window->extents[axis][count], splat(1));
    }
    return count;
}

/* The grid coordinate of u is u * span + middle. */
struct axis {
    real extent, span, middle, last_cell, stride;
};

static struct axis describe_axis(const struct geometry *geometry, int axis, int64_t stride)
{
    real last = (real)(geometry->sides[axis] - 1);
    real extent = ((const real *)geometry->extents)[geometry->extent_columns > 1 ? axis : 0];
    if (geometry->align_corners)
        return (struct axis){extent, last, last / 2, last, (real)stride};
    real offset = ((const real *)geometry->offset)[axis];
    return (struct axis){extent, last + 1, last / 2 + offset, last, (real)stride};
}

/* Returns the lower of the two cells, which is never the last of several. */
ALWAYS_INLINE vec interpolate(vec u, const struct axis *axis, enum interpolation interpolation,
                              vec weights[2])
{
    vec place = u * axis->span + axis->middle,
        inside = clamp(place, splat(0), splat(axis->last_cell));
    vec cell = round_down(inside);
    if (interpolation == NEAREST_NEIGHBOR)
        return choose(inside - cell >= (real)0.5, cell + 1, cell);
    bool several = axis->last_cell > 0;
    cell = minimum(cell, splat(axis->last_cell - (real)several));
    vec past = (interpolation == LINEAR ? inside : place) - cell;
    weights[0] = maximum(1 - absolute(past), splat(0));
    weights[1] = several ? maximum(minimum(past, 2 - past), splat(0)) : splat(0);
    return cell;
}

ALWAYS_INLINE vec extent_at(const struct geometry *geometry, const struct window *window,
                            const struct axis *axes, int axis, int64_t place)
{
    return geometry->extent_rows > 1 ? load(&window->extents[axis][place])
                                     : splat(axes[axis].extent);
}

/* From the filter's centre, in extents. */
ALWAYS_INLINE vec relative_displacement(const struct geometry *geometry,
                                        const struct window *window, int axis, int64_t place,
                                        vec extent)
{
    real direction = geometry->centred_on_source ? -1 : 1;
    return clamp(load(&window->displacements[axis][place]) * direction / extent,
                 splat(-MAX_DISPLACEMENT), splat(MAX_DISPLACEMENT));
}

void VARIANT(weigh_pairs)(const struct convolution *convolution, int64_t row, int64_t begin,
                          int64_t end, struct window *window)
{
    const struct geometry geometry = *convolution->geometry;
    const real *scales = convolution->pairs.scales;
    const struct axis axes[] = {describe_axis(&geometry, 0, 1),
                                describe_axis(&geometry, 1, geometry.sides[0]),
                                describe_axis(&geometry, 2, geometry.sides[0] * geometry.sides[1])};
    int64_t count = gather(convolution, row, begin, end, window);
    window->begin = begin;
    window->end = begin + count;
    for (int64_t i = 0; i < count; i += LANES) {
        vec u[3], weights[3][2] = {0}, cell = {0};
        UNROLLED_FOR (int axis = 0; axis < 3; axis++)
            u[axis] = relative_displacement(&geometry, window, axis, i,
                                            extent_at(&geometry, window, axes, axis, i));
        if (geometry.mapping != IDENTITY)
            ball_to_cube(u, geometry.mapping);
        UNROLLED_FOR (int axis = 0; axis < 3; axis++)
            cell += interpolate(u[axis], &axes[axis], geometry.interpolation, weights[axis]) *
                    axes[axis].stride;
        store(&window->lowest_cell[i], (vec) __builtin_convertvector(cell, ivec));
        vec scale = scales ? load_first(scales + begin + i, smaller(count - i, LANES)) : splat(1);
        if (geometry.interpolation == NEAREST_NEIGHBOR)
            store(&window->weights[0][i], scale);
        else
            UNROLLED_FOR (int corner = 0; corner < CORNERS; corner++)
                store(&window->weights[corner][i], scale * weights[2][corner >> 2] *
                                                       weights[1][corner >> 1 & 1] *
                                                       weights[0][corner & 1]);
    }
}

/* 1 from `low` up to `high`, and else 0. */
ALWAYS_INLINE vec step_between(vec x, real low, real high)
{
    return choose((x >= low) & (x < high), splat(1), splat(0));
}

/* The derivatives of the two weights by the grid coordinate. At a kink, those to its right. */
ALWAYS_INLINE void interpolate_slopes(vec u, const struct axis *axis, vec cell,
                                      enum interpolation interpolation, vec slopes[2])
{
    vec past = u * axis->span + axis->middle - cell, between = step_between(past, 0, 1);
    bool several = axis->last_cell > 0;
    if (interpolation == LINEAR) {
        slopes[1] = several ? between : splat(0);
        slopes[0] = -slopes[1];
    } else {
        slopes[0] = step_between(past, -1, 0) - between;
        slopes[1] = several ? between - step_between(past, 1, 2) : splat(0);
    }
}

/* The volume-preserving mapping, for a `unit` that is not negative and has the `length` given. */
ALWAYS_INLINE void pull_through_cylinder(const vec unit[3], vec length, vec gradient[3])
{
    ivec x_is_major = unit[0] >= unit[1], in_cap = 3 * unit[2] > 2 * length;
    vec major = maximum(maximum(unit[0], unit[1]), splat(SMALLEST));
    vec slope = minimum(unit[0], unit[1]) / major, secant_squared = 1 + slope * slope;
    vec of_minor = choose(x_is_major, gradient[1], gradient[0]);
    vec of_radius =
        choose(x_is_major, gradient[0], gradient[1]) + of_minor * octant_fraction(slope);

    /* The radius is the length; or in a cap, major * secant * widening. */
    vec secant = square_root(secant_squared), sum = length + unit[2];
    vec widening = square_root(3 * length / sum);
    vec radius_by_major = choose(in_cap, secant * widening, length / major);
    vec angular = of_minor * radius_by_major * (real)1.2732395447351628 / secant_squared;
    vec radial = choose(in_cap, of_radius * widening / secant, splat(0));
    vec by_major = radial - slope * angular, by_minor = slope * radial + angular;
    vec half = of_radius * major * secant * widening / 2;
    vec by_length = choose(in_cap, gradient[2] + half / length - half / sum, of_radius);
    gradient[0] = choose(x_is_major, by_major, by_minor);
    gradient[1] = choose(x_is_major, by_minor, by_major);
    gradient[2] = choose(in_cap, -half / sum, (real)1.5 * gradient[2]);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++)
        gradient[axis] += by_length * unit[axis] / length;
}

/* The same for the radial mapping, unit * length / (the longest axis, which is 1). */
ALWAYS_INLINE void pull_along_ray(const vec unit[3], vec length, vec gradient[3])
{
    vec along = gradient[0] * unit[0] + gradient[1] * unit[1] + gradient[2] * unit[2];
    ivec is_x = (unit[0] >= unit[1]) & (unit[0] >= unit[2]), is_y = ~is_x & (unit[1] >= unit[2]);
    ivec is_longest[] = {is_x, is_y, ~(is_x | is_y)};
    UNROLLED_FOR (int axis = 0; axis < 3; axis++)
        gradient[axis] = gradient[axis] * length +
                         along * (unit[axis] / length - choose(is_longest[axis], length, splat(0)));
}

/* From the gradient of ball_to_cube's result to that of `u`. The mappings are odd in each axis, and
 * their derivatives do not change along a ray. At the centre they have none, and count as the
 * identity, which they are along the axes. */
ALWAYS_INLINE void pull_from_cube(const vec u[3], enum mapping mapping, vec gradient[3])
{
    vec longest = maximum(maximum(absolute(u[0]), absolute(u[1])), absolute(u[2]));
    ivec is_centre = longest < SMALLEST, signs[3];
    vec unit[3], pulled[3];
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        signs[axis] = (ivec)u[axis] & (ivec)splat((real)-0.0);
        unit[axis] = choose(is_centre, splat(1), absolute(u[axis]) / longest);
        pulled[axis] = (vec)((ivec)gradient[axis] ^ signs[axis]);
    }
    vec length = square_root(unit[0] * unit[0] + unit[1] * unit[1] + unit[2] * unit[2]);
    if (mapping == BALL_TO_CUBE_RADIAL)
        pull_along_ray(unit, length, pulled);
    else
        pull_through_cylinder(unit, length, pulled);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++)
        gradient[axis] = choose(is_centre, gradient[axis], (vec)((ivec)pulled[axis] ^ signs[axis]));
}

void VARIANT(find_slopes)(const struct geometry *geometry, const struct window *window,
                          int64_t place, const vec products[CORNERS], struct slopes *slopes)
{
    const struct axis axes[] = {describe_axis(geometry, 0, 0), describe_axis(geometry, 1, 0),
                                describe_axis(geometry, 2, 0)};
    vec extents[3], u[3], cube[3], weights[3][2] = {0}, rises[3][2], gradient[3];
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        extents[axis] = extent_at(geometry, window, axes, axis, place);
        cube[axis] = u[axis] = relative_displacement(geometry, window, axis, place, extents[axis]);
    }
    if (geometry->mapping != IDENTITY)
        ball_to_cube(cube, geometry->mapping);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        vec cell = interpolate(cube[axis], &axes[axis], geometry->interpolation, weights[axis]);
        interpolate_slopes(cube[axis], &axes[axis], cell, geometry->interpolation, rises[axis]);
    }
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        int second = (axis + 1) % 3, third = (axis + 2) % 3;
        vec by_grid = {0};
        UNROLLED_FOR (int corner = 0; corner < CORNERS; corner++)
            by_grid += products[corner] * rises[axis][corner >> axis & 1] *
                       weights[second][corner >> second & 1] * weights[third][corner >> third & 1];
        slopes->by_offset[axis] = geometry->align_corners ? splat(0) : by_grid;
        gradient[axis] = by_grid * axes[axis].span;
    }
    if (geometry->mapping != IDENTITY)
        pull_from_cube(u, geometry->mapping, gradient);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        vec by_displacement = gradient[axis] / extents[axis];
        slopes->by_source[axis] = geometry->centred_on_source ? -by_displacement : by_displacement;
        slopes->by_extent[axis] = -by_displacement * u[axis];
    }
}
