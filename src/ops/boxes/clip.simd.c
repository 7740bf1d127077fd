/* One pair of boxes in each lane. In the frame of the first, clamping the outline of the second to
 * it gives a closed curve around just the shared part, and the integral of x dy along that curve is
 * its area. This lists no vertices and is continuous in every input, so shared edges and identical
 * boxes are no special cases.
 *
 * When the second box changes, the shared area grows by the part of each of its edges that lies in
 * the first, times how fast that part moves outward. */
#if REAL_BYTES == 8
#include "clip.h"

struct vec2 {
    vec x, y;
};

struct direction {
    struct vec2 along, inverse;
};

/* Finite, so that an edge on a border does not give 0 times infinity. */
ALWAYS_INLINE vec inverse_of(vec v)
{
    return 1 / choose(absolute(v) > 1e-300, v, splat(1e-300));
}

/* Along middle + t * direction, for t from -reach to reach: y is within `half` of 0 from `start` to
 * `stop`, and x is too from `enter` to `leave`. */
struct crossings {
    vec start, enter, leave, stop;
};

ALWAYS_INLINE struct crossings crossings_of(struct vec2 middle, struct direction direction,
                                            vec reach, struct vec2 half)
{
    vec y0 = (-half.y - middle.y) * direction.inverse.y;
    vec y1 = (half.y - middle.y) * direction.inverse.y;
    vec start = clamp(minimum(y0, y1), -reach, reach), stop = clamp(maximum(y0, y1), -reach, reach);
    vec x0 = (-half.x - middle.x) * direction.inverse.x;
    vec x1 = (half.x - middle.x) * direction.inverse.x;
    return (struct crossings){start, clamp(minimum(x0, x1), start, stop),
                              clamp(maximum(x0, x1), start, stop), stop};
}

/* The integral of x dy along that edge, clamped to within `half` of 0. */
ALWAYS_INLINE vec edge_integral(struct vec2 middle, struct direction direction, vec reach,
                                struct vec2 half)
{
    struct crossings at = crossings_of(middle, direction, reach, half);
    /* x is constant before it enters, linear, and constant again after it leaves. */
    vec first = clamp(middle.x + at.enter * direction.along.x, -half.x, half.x);
    vec last = clamp(middle.x + at.leave * direction.along.x, -half.x, half.x);
    vec turn = (at.enter + at.leave) * 0.5;
    return direction.along.y * (first * (turn - at.start) + last * (at.stop - turn));
}

/* The part of an edge that is inside: its length, and the integral of t over it. */
struct edge_part {
    vec length, moment;
};

/* An edge that lies on a border counts half, which is the mean of the slopes to either side. */
ALWAYS_INLINE struct edge_part part_inside(struct vec2 middle, struct direction direction,
                                           vec reach, struct vec2 half)
{
    ivec on_x = (direction.along.x == 0) & (absolute(middle.x) == half.x);
    ivec on_y = (direction.along.y == 0) & (absolute(middle.y) == half.y);
    middle = (struct vec2){choose(on_x, splat(0), middle.x), choose(on_y, splat(0), middle.y)};
    struct crossings at = crossings_of(middle, direction, reach, half);
    vec length = (at.leave - at.enter) * choose(on_x | on_y, splat(0.5), splat(1));
    return (struct edge_part){length, length * (at.enter + at.leave) * 0.5};
}

/* The derivative of minimum(own, other) by `own`. */
ALWAYS_INLINE vec share_of_minimum(vec own, vec other)
{
    return choose(own < other, splat(1), choose(own == other, splat(0.5), splat(0)));
}

/* The power of two that brings a size near 1, so that no area overflows or vanishes. */
ALWAYS_INLINE vec scale_for(vec size)
{
    ivec exponent = (ivec)clamp(size, splat(0x1p-1022), splat(0x1p1022)) & (ivec)splat(INFINITY);
    return (vec)((ivec)splat(0x1p1023) - exponent);
}

ALWAYS_INLINE vec gather_field(const struct box *boxes, const int64_t *places, size_t offset)
{
    vec v = {0};
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
        v[lane] = *(const double *)((const char *)&boxes[places[lane]] + offset);
    return v;
}

/* Sets `slopes` too, unless that is NULL. */
ALWAYS_INLINE vec iou_from(const struct pairs *pairs, int64_t first, vec *slopes)
{
#define A(field) gather_field(pairs->a, pairs->in_a + first, offsetof(struct box, field))
#define B(field) gather_field(pairs->b, pairs->in_b + first, offsetof(struct box, field))
    struct vec2 a = {A(half_length), A(half_width)}, b = {B(half_length), B(half_width)};
    ivec overlap = minimum(minimum(a.x, a.y), minimum(b.x, b.y)) > 0;
    vec scale = scale_for(maximum(maximum(a.x, a.y), maximum(b.x, b.y)));
    a = (struct vec2){a.x * scale, a.y * scale};
    b = (struct vec2){b.x * scale, b.y * scale};
    vec dx = (B(x) - A(x)) * scale, dy = (B(y) - A(y)) * scale;
    vec a_cos = A(cos), a_sin = A(sin), b_cos = B(cos), b_sin = B(sin);
    vec x = dx * a_cos + dy * a_sin, y = dy * a_cos - dx * a_sin;
    vec s = a_cos * b_sin - a_sin * b_cos;
    vec c = choose(s == 0, splat(1), a_cos * b_cos + a_sin * b_sin);

    /* Boxes with a separating axis get exactly 0. */
    vec abs_c = absolute(c), abs_s = absolute(s);
    overlap &= absolute(x) < a.x + (b.x * abs_c + b.y * abs_s);
    overlap &= absolute(y) < a.y + (b.x * abs_s + b.y * abs_c);
    overlap &= absolute(x * c + y * s) < b.x + (a.x * abs_c + a.y * abs_s);
    overlap &= absolute(y * c - x * s) < b.y + (a.x * abs_s + a.y * abs_c);

    vec inverse_c = inverse_of(c), inverse_s = inverse_of(s);
    struct direction length = {{c, s}, {inverse_c, inverse_s}};
    struct direction width = {{-s, c}, {-inverse_s, inverse_c}};
    struct vec2 front = {x + b.x * c, y + b.x * s}, back = {x - b.x * c, y - b.x * s};
    struct vec2 right = {x + b.y * s, y - b.y * c}, left = {x - b.y * s, y + b.y * c};
    vec area = (edge_integral(front, width, b.y, a) - edge_integral(back, width, b.y, a)) +
               (edge_integral(right, length, b.x, a) - edge_integral(left, length, b.x, a));
    vec shared = area, a_size = 4 * a.x * a.y, b_size = 4 * b.x * b.y;
    vec height = splat(1), b_height = splat(1), z_scale = {0}, top = {0}, bottom = {0};
    if (pairs->with_height) {
        vec a_below = A(below), a_above = A(above), b_below = B(below), b_above = B(above);
        vec dz = B(z) - A(z);
        z_scale = scale_for(maximum(a_below, b_below));
        height = minimum(a_above, dz + b_above) + minimum(a_below, b_below - dz);
        overlap &= (height > 0) & (minimum(a_below, b_below) > 0);
        height *= z_scale;
        b_height = (b_below + b_above) * z_scale;
        shared *= height;
        a_size *= (a_below + a_above) * z_scale;
        b_size *= b_height;
        top = share_of_minimum(dz + b_above, a_above);
        bottom = share_of_minimum(b_below - dz, a_below);
    }
    vec joined = a_size + b_size - shared, iou = shared / joined;
    overlap &= iou > 0;
    if (slopes) {
        struct edge_part f = part_inside(front, width, b.y, a),
                         k = part_inside(back, width, b.y, a);
        struct edge_part l = part_inside(left, length, b.x, a),
                         r = part_inside(right, length, b.x, a);
        vec by_shared = (1 + iou) / joined, by_area = by_shared * height, by_size = -iou / joined;
        vec forward = by_area * (f.length - k.length), sideways = by_area * (l.length - r.length);
        vec by_x = forward * c - sideways * s, by_y = forward * s + sideways * c;
        slopes[0] = (by_x * a_cos - by_y * a_sin) * scale;
        slopes[1] = (by_x * a_sin + by_y * a_cos) * scale;
        slopes[2] = by_shared * area * (top - bottom) * z_scale;
        slopes[3] = (by_area * (f.length + k.length) / 2 + by_size * 2 * b.y * b_height) * scale;
        slopes[4] = (by_area * (l.length + r.length) / 2 + by_size * 2 * b.x * b_height) * scale;
        slopes[5] = (by_shared * area * (top + bottom) / 2 + by_size * 4 * b.x * b.y) * z_scale;
        slopes[6] = by_area * ((k.moment - f.moment) + (l.moment - r.moment));
        UNROLLED_FOR (int column = 0; column < SLOPE_COUNT; column++)
            slopes[column] = choose(overlap, slopes[column], splat(0));
    }
    return choose(overlap, minimum(iou, splat(1)), splat(0));
#undef A
#undef B
}

/* The lanes past the last pair must name boxes too. */
static void pad_pairs(struct pairs *pairs)
{
    store(pairs->in_a + pairs->count, splat(0));
    store(pairs->in_b + pairs->count, splat(0));
}

void VARIANT(clip_pairs)(struct pairs *pairs)
{
    pad_pairs(pairs);
    for (int64_t i = 0; i < pairs->count; i += LANES)
        store(pairs->ious + i, iou_from(pairs, i, NULL));
}

void VARIANT(differentiate_pairs)(struct pairs *pairs, double slopes[SLOPE_COUNT][PAIR_ROOM])
{
    pad_pairs(pairs);
    for (int64_t i = 0; i < pairs->count; i += LANES) {
        vec found[SLOPE_COUNT];
        store(pairs->ious + i, iou_from(pairs, i, found));
        UNROLLED_FOR (int column = 0; column < SLOPE_COUNT; column++)
            store(slopes[column] + i, found[column]);
    }
}
#endif
