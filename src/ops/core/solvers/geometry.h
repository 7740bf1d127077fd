/* Vectors and rigid motions in doubles. */
#ifndef GEOMETRY_H
#define GEOMETRY_H

#include <math.h>

struct xyz {
    double x, y, z;
};

struct matrix3 {
    struct xyz rows[3];
};

/* p goes to rotation p + shift. */
struct motion {
    struct matrix3 rotation;
    struct xyz shift;
};

#define NO_MOTION ((struct motion){{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}, {0, 0, 0}})

static inline struct xyz plus(struct xyz a, struct xyz b)
{
    return (struct xyz){a.x + b.x, a.y + b.y, a.z + b.z};
}

static inline struct xyz minus(struct xyz a, struct xyz b)
{
    return (struct xyz){a.x - b.x, a.y - b.y, a.z - b.z};
}

static inline struct xyz scaled(struct xyz a, double by)
{
    return (struct xyz){a.x * by, a.y * by, a.z * by};
}

static inline double dot(struct xyz a, struct xyz b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

static inline struct xyz cross(struct xyz a, struct xyz b)
{
    return (struct xyz){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

static inline double norm(struct xyz a)
{
    return sqrt(dot(a, a));
}

static inline struct xyz unit(struct xyz a)
{
    double length = norm(a);
    return (struct xyz){a.x / length, a.y / length, a.z / length};
}

/* The direction of the part of `a` that is at right angles to the unit vector `axis`. */
static inline struct xyz unit_across(struct xyz a, struct xyz axis)
{
    return unit(minus(a, scaled(axis, dot(a, axis))));
}

static inline struct xyz times(const struct matrix3 *m, struct xyz a)
{
    return (struct xyz){dot(m->rows[0], a), dot(m->rows[1], a), dot(m->rows[2], a)};
}

/* The transpose of m times a. */
static inline struct xyz mix_of_rows(const struct matrix3 *m, struct xyz a)
{
    return plus(plus(scaled(m->rows[0], a.x), scaled(m->rows[1], a.y)), scaled(m->rows[2], a.z));
}

/* Adds a times the transpose of b. */
static inline void add_outer(struct matrix3 *m, struct xyz a, struct xyz b)
{
    m->rows[0] = plus(m->rows[0], scaled(b, a.x));
    m->rows[1] = plus(m->rows[1], scaled(b, a.y));
    m->rows[2] = plus(m->rows[2], scaled(b, a.z));
}

static inline struct xyz moved(const struct motion *motion, struct xyz a)
{
    return plus(times(&motion->rotation, a), motion->shift);
}

/* Not by the transpose: a given pose is only nearly rigid, and its points may be far out. */
static inline struct motion inverse_of(const struct motion *motion)
{
    const struct xyz *rows = motion->rotation.rows;
    struct xyz a = cross(rows[1], rows[2]), b = cross(rows[2], rows[0]),
               c = cross(rows[0], rows[1]);
    double scale = 1 / dot(rows[0], a);
    a = scaled(a, scale), b = scaled(b, scale), c = scaled(c, scale);
    struct matrix3 rotation = {{{a.x, b.x, c.x}, {a.y, b.y, c.y}, {a.z, b.z, c.z}}};
    return (struct motion){rotation, scaled(times(&rotation, motion->shift), -1)};
}

/* Row by row, as a 4 by 4 matrix, or with two `dims` as a 3 by 3 one. */
static inline void write_motion(const struct motion *motion, int dims, double *matrix)
{
    const double shift[] = {motion->shift.x, motion->shift.y, motion->shift.z};
    for (int row = 0; row < dims; row++, matrix += dims + 1) {
        matrix[0] = motion->rotation.rows[row].x;
        matrix[1] = motion->rotation.rows[row].y;
        matrix[2] = motion->rotation.rows[row].z;
        matrix[dims] = shift[row];
    }
    matrix[0] = matrix[1] = matrix[2] = 0;
    matrix[dims] = 1;
}

#endif
