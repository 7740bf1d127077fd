/* Symmetric 6 by 6 systems: a rotation, and then a shift. */
#ifndef CHOLESKY_H
#define CHOLESKY_H

#include <math.h>
#include <stdbool.h>

/* Leaves Cholesky's factor in the lower triangle, and tells whether m was positive definite. */
static inline bool factor(double m[6][6])
{
    for (int column = 0; column < 6; column++)
        for (int row = column; row < 6; row++) {
            double rest = m[row][column];
            for (int i = 0; i < column; i++)
                rest -= m[row][i] * m[column][i];
            m[row][column] = row == column ? sqrt(rest) : rest / m[column][column];
        }
    return m[5][5] > 0; /* An earlier pivot that was not positive has made it NaN. */
}

static inline void substitute(double lower[6][6], double x[6])
{
    for (int row = 0; row < 6; row++) {
        for (int i = 0; i < row; i++)
            x[row] -= lower[row][i] * x[i];
        x[row] /= lower[row][row];
    }
    for (int row = 5; row >= 0; row--) {
        for (int i = row + 1; i < 6; i++)
            x[row] -= lower[i][row] * x[i];
        x[row] /= lower[row][row];
    }
}

/* The directions of a motion in the plane are a turn about z and shifts along x and y. */
enum { FIRST_IN_PLANE = 2, DIRECTIONS_IN_PLANE = 3 };

#endif
