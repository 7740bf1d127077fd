/* With p a moved source point relative to the pivot, e = p - target and W its pair's weight matrix,
 * the Jacobian is J = [-[p]x, I], and the sums are J'WJ and J'We. */
#include "core/solvers/sums.h"
#include "icp.h"

#if REAL_BYTES == 8

struct lanes3 {
    vec at[3];
};

struct pair_sums {
    partial_sums count, squared_errors, offsets[3], spread[3][3], hessian[6][6], gradient[6];
};

ALWAYS_INLINE struct lanes3 load3(double columns[3][COLUMN_ROOM], int64_t i)
{
    return (struct lanes3){{load(columns[0] + i), load(columns[1] + i), load(columns[2] + i)}};
}

ALWAYS_INLINE vec dot3(struct lanes3 a, struct lanes3 b)
{
    return a.at[0] * b.at[0] + a.at[1] * b.at[1] + a.at[2] * b.at[2];
}

ALWAYS_INLINE struct lanes3 cross3(struct lanes3 a, struct lanes3 b)
{
    return (struct lanes3){{a.at[1] * b.at[2] - a.at[2] * b.at[1],
                            a.at[2] * b.at[0] - a.at[0] * b.at[2],
                            a.at[0] * b.at[1] - a.at[1] * b.at[0]}};
}

ALWAYS_INLINE struct lanes3 rotate3(const struct matrix3 *m, struct lanes3 a)
{
    struct lanes3 turned;
    UNROLLED_FOR (int i = 0; i < 3; i++)
        turned.at[i] = a.at[0] * m->rows[i].x + a.at[1] * m->rows[i].y + a.at[2] * m->rows[i].z;
    return turned;
}

ALWAYS_INLINE vec only(ivec mask, vec v)
{
    return (vec)(mask & (ivec)v);
}

/* The rows of W, which are not finite if a normal is zero or not finite. For GICP it is the inverse
 * of 2 I - 0.999 (a a' + b b') with unit a and b, by the Woodbury identity. */
ALWAYS_INLINE void weigh_pairs(const struct registration *registration, struct pairs *pairs,
                               int64_t i, struct lanes3 weights[3])
{
    struct lanes3 a = {0}, b = {0};
    vec with_a = splat(0), with_b = with_a, with_both = with_a;
    double diagonal = registration->method == ICP_POINT;
    if (registration->method != ICP_POINT)
        a = load3(pairs->target_normals, i);
    if (registration->method == ICP_PLANE)
        with_a = 1 / dot3(a, a);
    if (registration->method == ICP_GICP) {
        const double own = 2 / 0.999 - 1;
        b = rotate3(&registration->motion.rotation, load3(pairs->source_normals, i));
        vec aa = own * dot3(a, a), bb = own * dot3(b, b), ab = dot3(a, b);
        vec scale = 0.5 / (aa * bb - ab * ab);
        with_a = bb * scale, with_b = aa * scale, with_both = ab * scale;
        diagonal = 0.5;
    }
    UNROLLED_FOR (int row = 0; row < 3; row++) {
        vec of_a = with_a * a.at[row] + with_both * b.at[row];
        vec of_b = with_b * b.at[row] + with_both * a.at[row];
        UNROLLED_FOR (int column = 0; column < 3; column++)
            weights[row].at[column] = of_a * a.at[column] + of_b * b.at[column];
        weights[row].at[row] += diagonal;
    }
}

ALWAYS_INLINE void add_pairs(const struct registration *registration, struct pairs *pairs,
                             int64_t i, struct xyz pivot, struct pair_sums *sums)
{
    const struct xyz shift = minus(registration->motion.shift, pivot);
    const double shifts[] = {shift.x, shift.y, shift.z}, pivots[] = {pivot.x, pivot.y, pivot.z};
    struct lanes3 p = rotate3(&registration->motion.rotation, load3(pairs->source, i));
    struct lanes3 e = load3(pairs->target, i), weights[3], weighted;
    weigh_pairs(registration, pairs, i, weights);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        p.at[axis] += shifts[axis];
        e.at[axis] = p.at[axis] - (e.at[axis] - pivots[axis]);
    }
    UNROLLED_FOR (int axis = 0; axis < 3; axis++)
        weighted.at[axis] = dot3(weights[axis], e);
    vec cost = absolute(dot3(e, weighted)), share = splat(1);
    ivec is_pair = cost < INFINITY;
    if (registration->huber < INFINITY)
        share = minimum(registration->huber / square_root(cost), share);

    int64_t part = i % PARTIAL_SUMS;
    add_to_part(sums->count, part, only(is_pair, splat(1)));
    add_to_part(sums->squared_errors, part, only(is_pair, dot3(e, e)));
    UNROLLED_FOR (int row = 0; row < 3; row++) {
        p.at[row] = only(is_pair, p.at[row]);
        weighted.at[row] = only(is_pair, weighted.at[row] * share);
        UNROLLED_FOR (int column = 0; column < 3; column++)
            weights[row].at[column] = only(is_pair, weights[row].at[column] * share);
    }
    struct lanes3 torque = cross3(p, weighted), mixed[3]; /* mixed[j] is column j of [p]x W */
    UNROLLED_FOR (int j = 0; j < 3; j++)
        mixed[j] = cross3(p, weights[j]);
    UNROLLED_FOR (int row = 0; row < 3; row++) {
        struct lanes3 across = {{mixed[0].at[row], mixed[1].at[row], mixed[2].at[row]}};
        struct lanes3 turning = cross3(p, across);
        add_to_part(sums->offsets[row], part, p.at[row]);
        add_to_part(sums->gradient[row], part, torque.at[row]);
        add_to_part(sums->gradient[3 + row], part, weighted.at[row]);
        UNROLLED_FOR (int column = 0; column < 3; column++) {
            add_to_part(sums->hessian[row][3 + column], part, across.at[column]);
            if (column < row)
                continue;
            add_to_part(sums->spread[row][column], part, p.at[row] * p.at[column]);
            add_to_part(sums->hessian[row][column], part, turning.at[column]);
            add_to_part(sums->hessian[3 + row][3 + column], part, weights[row].at[column]);
        }
    }
}

void VARIANT(equations_of_pairs)(const struct registration *registration, struct pairs *pairs,
                                 struct equations *equations)
{
    *equations = (struct equations){0};
    if (!pairs->count)
        return;
    for (int64_t i = pairs->count; i % PARTIAL_SUMS; i++)
        for (int axis = 0; axis < 3; axis++)
            pairs->source[axis][i] = pairs->target[axis][i] = pairs->source_normals[axis][i] =
                pairs->target_normals[axis][i] = NAN;
    const struct registration settings = *registration;
    const struct xyz pivot = {pairs->target[0][0], pairs->target[1][0], pairs->target[2][0]};
    struct pair_sums sums = {0};
    for (int64_t i = 0; i < pairs->count; i += LANES)
        add_pairs(&settings, pairs, i, pivot, &sums);

    equations->pivot = pivot;
    equations->count = total_of(sums.count);
    equations->squared_errors = total_of(sums.squared_errors);
    equations->offsets = (struct xyz){total_of(sums.offsets[0]), total_of(sums.offsets[1]),
                                      total_of(sums.offsets[2])};
    for (int row = 0; row < 3; row++)
        equations->spread.rows[row] = (struct xyz){
            total_of(sums.spread[0][row]), total_of(row ? sums.spread[1][row] : sums.spread[0][1]),
            total_of(sums.spread[row][2])};
    for (int row = 0; row < 6; row++) {
        equations->gradient[row] = total_of(sums.gradient[row]);
        for (int column = row; column < 6; column++)
            equations->hessian[row][column] = equations->hessian[column][row] =
                total_of(sums.hessian[row][column]);
    }
}

#endif
