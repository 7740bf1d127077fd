#include "models.h"

#include <float.h>

#include "core/arrays.h"
#include "eigen.h"

#if REAL_BYTES == 8

/* How far rounding may have moved a point off a line. */
static double rounding_at(const o3l_array *points, double magnitude)
{
    return 2 * magnitude * (points->dtype == O3L_F32 ? FLT_EPSILON : DBL_EPSILON);
}

static bool normal_of_triangle(const o3l_array *points, const struct xyz corners[3],
                               struct xyz *normal)
{
    struct xyz a = minus(corners[1], corners[0]), b = minus(corners[2], corners[0]);
    double sides = norm(a) + norm(b);
    /* Scaling first keeps the product of huge or tiny sides in range. */
    *normal = cross(scaled(a, 1 / sides), scaled(b, 1 / sides));
    bool has_height = norm(*normal) * sides > rounding_at(points, norm(corners[0]) + sides) / 2;
    *normal = unit(*normal);
    return has_height;
}

static bool set_plane(const struct consensus *consensus, struct xyz normal, struct xyz point,
                      struct model *model)
{
    if (!(fabs(dot(normal, consensus->axis)) >= consensus->min_cosine))
        return false;
    double last = normal.z != 0 ? normal.z : normal.y != 0 ? normal.y : normal.x;
    normal = plus(scaled(normal, copysign(1, last)), (struct xyz){0, 0, 0}); /* without -0 */
    *model =
        (struct model){{{{normal}}, {0 - dot(normal, point), 0, 0}}, .from = point, .to = point};
    return true;
}

/* Of the rotations that take the unit vector v to u, the one that best fits a cross-covariance. If
 * all fit alike, as for points on a line, it is the smallest. */
static struct matrix3 rotation_through(const struct matrix3 *covariance, struct xyz v, struct xyz u)
{
    struct xyz hinge = cross(v, u);
    if (norm(hinge) < 1e-8)
        hinge = fabs(v.x) < 0.5 ? (struct xyz){1, 0, 0} : (struct xyz){0, 1, 0};
    struct xyz v2 = unit_across(hinge, v), v3 = cross(v, v2);
    struct xyz u2 = unit_across(hinge, u), u3 = cross(u, u2);
    struct xyz of_v2 = times(covariance, v2), of_v3 = times(covariance, v3);
    struct xyz turn = {dot(u2, of_v2) + dot(u3, of_v3), dot(u3, of_v2) - dot(u2, of_v3), 0};
    bool is_free = !(norm(turn) > 1e-13 * fabs(dot(u, times(covariance, v))));
    turn = is_free ? (struct xyz){1, 0, 0} : unit(turn);
    struct matrix3 rotation = {0};
    add_outer(&rotation, u, v);
    add_outer(&rotation, plus(scaled(u2, turn.x), scaled(u3, turn.y)), v2);
    add_outer(&rotation, minus(scaled(u3, turn.x), scaled(u2, turn.y)), v3);
    return rotation;
}

static void set_motion(struct matrix3 rotation, struct xyz from, struct xyz to, struct model *model)
{
    *model = (struct model){{rotation, minus(to, times(&rotation, from))}, .from = from, .to = to};
}

static struct xyz center_of(const struct xyz corners[3])
{
    struct xyz sides = plus(minus(corners[1], corners[0]), minus(corners[2], corners[0]));
    return plus(corners[0], scaled(sides, 1.0 / 3));
}

/* The direction of the longest side in both triples, or one direction for both if they have none.
 */
static void find_line(const struct xyz from[3], const struct xyz to[3], struct xyz *v,
                      struct xyz *u)
{
    double longest = 0;
    *v = *u = (struct xyz){1, 0, 0};
    for (int i = 0; i < 3; i++) {
        struct xyz side = minus(from[i], from[(i + 1) % 3]), image = minus(to[i], to[(i + 1) % 3]);
        double length = fmin(norm(side), norm(image));
        if (length > longest) {
            longest = length;
            *v = unit(side), *u = unit(image);
        }
    }
}

bool VARIANT(model_of_triple)(const struct consensus *consensus, const struct xyz from[3],
                              const struct xyz to[3], struct model *model)
{
    struct xyz v, u;
    if (!consensus->to)
        return normal_of_triangle(consensus->from, from, &v) &&
               set_plane(consensus, v, from[0], model);
    /* A rigid motion keeps lengths, which rules out most wrong matches at little cost. */
    for (int i = 0; i < 3; i++) {
        double change =
            norm(minus(from[i], from[(i + 1) % 3])) - norm(minus(to[i], to[(i + 1) % 3]));
        if (fabs(change) > 2 * consensus->threshold)
            return false;
    }
    if (!normal_of_triangle(consensus->from, from, &v) ||
        !normal_of_triangle(consensus->to, to, &u))
        find_line(from, to, &v, &u);
    struct xyz from_center = center_of(from), to_center = center_of(to);
    struct matrix3 covariance = {0};
    for (int i = 0; i < 3; i++)
        add_outer(&covariance, minus(to[i], to_center), minus(from[i], from_center));
    set_motion(rotation_through(&covariance, v, u), from_center, to_center, model);
    return true;
}

/* Of a symmetric matrix with a positive trace. The values add up to 1, largest first. */
static void decompose(const struct matrix3 *m, double values[3], struct xyz vectors[3])
{
    struct eigen eigen = {0};
    double trace = m->rows[0].x + m->rows[1].y + m->rows[2].z;
    const double diagonal[] = {m->rows[0].x, m->rows[1].y, m->rows[2].z};
    const double opposite[] = {m->rows[1].z, m->rows[0].z, m->rows[0].y};
    for (int i = 0; i < 3; i++) {
        eigen.diagonal[i][0] = diagonal[i] / trace;
        eigen.opposite[i][0] = opposite[i] / trace;
    }
    VARIANT(diagonalize)(&eigen);
    for (int i = 0; i < 3; i++) {
        values[i] = eigen.diagonal[i][0];
        vectors[i] = unit(
            (struct xyz){eigen.vectors[i][0][0], eigen.vectors[i][1][0], eigen.vectors[i][2][0]});
    }
}

/* Kabsch's method, from the first pair of singular vectors alone. The turn about them has a closed
 * form, which never mirrors and keeps its accuracy on a thin cloud. */
static struct matrix3 best_rotation(struct matrix3 covariance, struct xyz *long_axis)
{
    double size = 0, values[3];
    for (int i = 0; i < 3; i++)
        size +=
            fabs(covariance.rows[i].x) + fabs(covariance.rows[i].y) + fabs(covariance.rows[i].z);
    if (!(size >= DBL_MIN && size < INFINITY))
        return NO_MOTION.rotation;
    struct matrix3 square = {0};
    for (int i = 0; i < 3; i++) {
        covariance.rows[i] = scaled(covariance.rows[i], 1 / size);
        add_outer(&square, covariance.rows[i], covariance.rows[i]);
    }
    struct xyz vectors[3];
    decompose(&square, values, vectors);
    struct xyz image = unit(times(&covariance, vectors[0]));
    if (values[1] < 1e-12)
        *long_axis = image;
    return rotation_through(&covariance, vectors[0], image);
}

static struct matrix3 covariance_of(const struct moments *moments)
{
    struct matrix3 covariance = moments->products;
    add_outer(&covariance, scaled(moments->to, -1), scaled(moments->from, 1 / moments->count));
    return covariance;
}

void VARIANT(motion_of_moments)(const struct moments *moments, struct model *model)
{
    struct xyz from = scaled(moments->from, 1 / moments->count), long_axis = {0, 0, 0};
    struct xyz to = scaled(moments->to, 1 / moments->count);
    set_motion(best_rotation(covariance_of(moments), &long_axis), plus(from, model->from),
               plus(to, model->to), model);
    model->long_axis = long_axis;
}

/* The part of an offset at right angles to the axis. It is zero if rounding could explain it. */
static struct xyz offset_from_axis(const o3l_array *points, struct xyz point, struct xyz offset,
                                   struct xyz axis)
{
    struct xyz across = minus(offset, scaled(axis, dot(offset, axis)));
    double rounding = 4 * rounding_at(points, norm(point)) + 64 * DBL_EPSILON * norm(offset);
    return norm(across) > rounding ? across : (struct xyz){0, 0, 0};
}

static struct xyz point_at(const o3l_array *points, int64_t row)
{
    return (struct xyz){real_at(points, 3 * row), real_at(points, 3 * row + 1),
                        real_at(points, 3 * row + 2)};
}

int VARIANT(turn_about_long_axis)(o3l_call *call, const struct consensus *consensus,
                                  struct model *model)
{
    const struct xyz axis = model->long_axis;
    const struct matrix3 rotation = model->motion.rotation;
    struct xyz turn = {0, 0, 0}; /* its cosine and sine, times a weight */
    int64_t inliers = 0, off_axis = 0;
    for (int64_t row = 0; dot(axis, axis) > 0 && row < consensus->from->shape[0]; row++) {
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
        if (!consensus->inliers[row])
            continue;
        struct xyz from = point_at(consensus->from, row), to = point_at(consensus->to, row);
        from = offset_from_axis(consensus->from, from, times(&rotation, minus(from, model->from)),
                                axis);
        to = offset_from_axis(consensus->to, to, minus(to, model->to), axis);
        turn = plus(turn, (struct xyz){dot(from, to), dot(axis, cross(from, to)), 0});
        inliers++;
        off_axis += dot(from, from) > 0 && dot(to, to) > 0;
    }
    if (2 * off_axis <= inliers || !(norm(turn) > 0 && norm(turn) < INFINITY))
        return O3L_OK; /* They do lie on a line. */
    turn = unit(turn);
    struct xyz sine = scaled(axis, turn.y);
    struct matrix3 change = {
        {{turn.x, -sine.z, sine.y}, {sine.z, turn.x, -sine.x}, {-sine.y, sine.x, turn.x}}};
    add_outer(&change, scaled(axis, 1 - turn.x), axis);
    for (int row = 0; row < 3; row++)
        change.rows[row] = mix_of_rows(&rotation, change.rows[row]);
    set_motion(change, model->from, model->to, model);
    return O3L_OK;
}

bool VARIANT(refit_model)(const struct consensus *consensus, const struct moments *moments,
                          struct model *model)
{
    if (!moments->count)
        return false;
    if (consensus->to) {
        VARIANT(motion_of_moments)(moments, model);
        return true;
    }
    struct matrix3 covariance = covariance_of(moments);
    struct xyz from = plus(scaled(moments->from, 1 / moments->count), model->from);
    double spread = covariance.rows[0].x + covariance.rows[1].y + covariance.rows[2].z, values[3];
    if (!(spread > 0 && spread < INFINITY))
        return false;
    struct xyz vectors[3];
    decompose(&covariance, values, vectors);
    double radius = sqrt(spread / moments->count);
    return values[1] > 1e-13 &&
           sqrt(values[1]) * radius > rounding_at(consensus->from, norm(from) + radius) &&
           set_plane(consensus, vectors[2], from, model);
}

#endif
