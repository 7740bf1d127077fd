/* One pair of boxes in each lane. In the frame of the first, clamping the outline of the second to
 * it gives a closed curve around just the shared part, and the integral of x dy along that curve is
 * its area. This lists no vertices and is continuous in every input, so shared edges and identical
 * boxes are no special cases. */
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

/* Along middle + t * direction, for t from -reach to reach, clamped to within `half` of 0. */
ALWAYS_INLINE vec edge_integral(struct vec2 middle, struct direction direction, vec reach,
                                struct vec2 half)
{
    vec y0 = (-half.y - middle.y) * direction.inverse.y;
    vec y1 = (half.y - middle.y) * direction.inverse.y;
    vec start = clamp(minimum(y0, y1), -reach, reach), stop = clamp(maximum(y0, y1), -reach, reach);
    vec x0 = (-half.x - middle.x) * direction.inverse.x;
    vec x1 = (half.x - middle.x) * direction.inverse.x;
    vec enter = clamp(minimum(x0, x1), start, stop), leave = clamp(maximum(x0, x1), start, stop);
    /* x is constant before it enters, linear, and constant again after it leaves. */
    vec first = clamp(middle.x + enter * direction.along.x, -half.x, half.x);
    vec last = clamp(middle.x + leave * direction.along.x, -half.x, half.x);
    vec turn = (enter + leave) * 0.5;
    return direction.along.y * (first * (turn - start) + last * (stop - turn));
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

ALWAYS_INLINE vec iou_from(const struct pairs *pairs, int64_t first)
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
    vec shared = (edge_integral((struct vec2){x + b.x * c, y + b.x * s}, width, b.y, a) -
                  edge_integral((struct vec2){x - b.x * c, y - b.x * s}, width, b.y, a)) +
                 (edge_integral((struct vec2){x + b.y * s, y - b.y * c}, length, b.x, a) -
                  edge_integral((struct vec2){x - b.y * s, y + b.y * c}, length, b.x, a));
    vec a_size = 4 * a.x * a.y, b_size = 4 * b.x * b.y;
    if (pairs->with_height) {
        vec a_below = A(below), a_above = A(above), b_below = B(below), b_above = B(above);
        vec dz = B(z) - A(z), z_scale = scale_for(maximum(a_below, b_below));
        vec height = minimum(a_above, dz + b_above) + minimum(a_below, b_below - dz);
        overlap &= (height > 0) & (minimum(a_below, b_below) > 0);
        shared *= height * z_scale;
        a_size *= (a_below + a_above) * z_scale;
        b_size *= (b_below + b_above) * z_scale;
    }
    vec iou = shared / (a_size + b_size - shared);
    return choose(overlap & (iou > 0), minimum(iou, splat(1)), splat(0));
#undef A
#undef B
}

void VARIANT(clip_pairs)(struct pairs *pairs)
{
    store(pairs->in_a + pairs->count, splat(0));
    store(pairs->in_b + pairs->count, splat(0));
    for (int64_t i = 0; i < pairs->count; i += LANES)
        store(pairs->ious + i, iou_from(pairs, i));
}
#endif
