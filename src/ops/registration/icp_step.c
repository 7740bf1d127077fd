#include "cholesky.h"
#include "icp.h"

static struct xyz triple_at(const double *values, int64_t step)
{
    return (struct xyz){values[0], values[step], values[2 * step]};
}

/* A force and its torque, as six values `step` apart, about a pivot that lies `arm` behind. */
static void move_pivot(double *wrench, int64_t step, struct xyz arm)
{
    struct xyz torque = cross(arm, triple_at(wrench + 3 * step, step));
    wrench[0] += torque.x;
    wrench[step] += torque.y;
    wrench[2 * step] += torque.z;
}

static void add_about_pivot(struct equations *all, const struct equations *part)
{
    struct xyz arm = minus(part->pivot, all->pivot);
    double hessian[36], gradient[6];
    memcpy(hessian, part->hessian, sizeof hessian);
    memcpy(gradient, part->gradient, sizeof gradient);
    move_pivot(gradient, 1, arm);
    for (int64_t i = 0; i < 6; i++)
        move_pivot(hessian + 6 * i, 1, arm);
    for (int64_t i = 0; i < 6; i++)
        move_pivot(hessian + i, 6, arm);
    for (int row = 0; row < 6; row++) {
        all->gradient[row] += gradient[row];
        for (int column = row; column < 6; column++)
            all->hessian[column][row] = all->hessian[row][column] += hessian[6 * row + column];
    }
    for (int row = 0; row < 3; row++)
        all->spread.rows[row] = plus(all->spread.rows[row], part->spread.rows[row]);
    add_outer(&all->spread, arm, plus(part->offsets, scaled(arm, part->count)));
    add_outer(&all->spread, part->offsets, arm);
    all->squared_errors += part->squared_errors;
}

int join_equations(o3l_call *call, const struct equations *parts, int64_t count,
                   struct equations *all)
{
    *all = (struct equations){0};
    struct xyz offsets = {0, 0, 0};
    for (const struct equations *part = parts; part < parts + count; part++) {
        if (!part->count)
            continue;
        if (!all->count)
            all->pivot = part->pivot;
        offsets =
            plus(plus(offsets, part->offsets), scaled(minus(part->pivot, all->pivot), part->count));
        all->count += part->count;
    }
    if (!all->count)
        return O3L_OK;
    all->pivot = plus(all->pivot, scaled(offsets, 1 / all->count));
    for (int64_t i = 0, work = 0; i < count; i++) {
        if (parts[i].count)
            add_about_pivot(all, &parts[i]);
        if (o3l_poll_after(call, &work, 36) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* Solves H x = -g, but not along directions in which H has less than 1e-8 of its trace, with turns
 * measured at the given radius. Each pass of x - d (H + d I)^-1 x scales the part of x along an
 * eigenvalue h by h / (h + d), which removes what rounding put into such directions. */
static void solve_where_held(const struct equations *equations, double radius, double x[6])
{
    double m[6][6], damping = 0, units[6];
    for (int i = 0; i < 6; i++)
        units[i] = i >= 3 ? 1 : radius > 0 ? 1 / radius : 0;
    for (int row = 0; row < 6; row++) {
        for (int column = 0; column < 6; column++)
            m[row][column] = equations->hessian[row][column] * units[row] * units[column];
        x[row] = -equations->gradient[row] * units[row];
        damping += 1e-8 * m[row][row];
    }
    for (int i = 0; i < 6; i++)
        m[i][i] += damping;
    factor(m);
    substitute(m, x);
    for (int pass = 0; pass < 3; pass++) {
        double free[6];
        memcpy(free, x, sizeof free);
        substitute(m, free);
        for (int i = 0; i < 6; i++)
            x[i] -= damping * free[i];
    }
    for (int i = 0; i < 6; i++)
        x[i] *= units[i];
}

/* Cayley's map: a rotation that agrees with the rotation vector to the second order. */
static struct matrix3 rotation_of(struct xyz turn)
{
    struct xyz q = scaled(turn, 0.5);
    double scale = 2 / (1 + dot(q, q)), diagonal = scale - 1;
    struct xyz s = scaled(q, scale);
    struct matrix3 rotation = {
        {{diagonal, -s.z, s.y}, {s.z, diagonal, -s.x}, {-s.y, s.x, diagonal}}};
    add_outer(&rotation, s, q);
    return rotation;
}

double take_step(const struct equations *equations, struct motion *motion)
{
    const struct xyz *spread = equations->spread.rows;
    double squares = fmax(spread[0].x + spread[1].y + spread[2].z, 0), x[6];
    double radius = sqrt(squares / equations->count),
           error = sqrt(equations->squared_errors / equations->count);
    /* Points in one place have a spread of rounding errors, and say nothing about a turn. */
    solve_where_held(equations, radius > 1e-6 * error + 1e-14 * norm(equations->pivot) ? radius : 0,
                     x);
    struct xyz turn = triple_at(x, 1), shift = triple_at(x + 3, 1);
    double turned = dot(turn, turn) * squares - dot(turn, times(&equations->spread, turn));
    double length = sqrt(fabs(turned) / equations->count + dot(shift, shift));
    if (!(length < INFINITY)) /* The sums overflowed. */
        return INFINITY;

    const struct motion back = inverse_of(motion);
    struct xyz center = times(&back.rotation, minus(equations->pivot, motion->shift)),
               *rows = motion->rotation.rows;
    struct matrix3 change = rotation_of(turn);
    struct xyz first = unit(mix_of_rows(&motion->rotation, change.rows[0]));
    rows[1] = unit_across(mix_of_rows(&motion->rotation, change.rows[1]), first);
    rows[0] = first;
    rows[2] = cross(rows[0], rows[1]);
    motion->shift = plus(minus(equations->pivot, times(&motion->rotation, center)), shift);
    return length;
}
