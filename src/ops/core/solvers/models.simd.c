#include "models.h"

#include "core/solvers/eigen.h"
#include <float.h>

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
    *model = (struct model){{{{normal}}, {0 - dot(normal, point), 0, 0}}, point, point};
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
    *model = (struct model){{rotation, minus(to, times(&rotation, from))}, from, to};
}

static struct xyz center_of(const struct xyz corners[3])
{
    struct xyz sides = plus(minus(corners[1], corners[0]), minus(corners[2], corners[0]));
    return plus(corners[0], scaled(sides, 1.0 / 3));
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
        return false;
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
static struct matrix3 best_rotation(struct matrix3 covariance)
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
    return rotation_through(&covariance, vectors[0], unit(times(&covariance, vectors[0])));
}

bool VARIANT(refit_model)(const struct consensus *consensus, const struct moments *moments,
                          struct model *model)
{
    if (!moments->count)
        return false;
    struct xyz from = scaled(moments->from, 1 / moments->count);
    struct xyz to = scaled(moments->to, 1 / moments->count);
    struct matrix3 covariance = moments->products;
    add_outer(&covariance, scaled(moments->to, -1), from);
    from = plus(from, model->from);
    if (consensus->to) {
        set_motion(best_rotation(covariance), from, plus(to, model->to), model);
        return true;
    }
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
