/* Jacobi's method. Unlike the closed form, it is as accurate for equal eigenvalues as for others,
 * and leaves a diagonal matrix as it is. The compiler vectorises the loops over the matrices. */
#include "eigen.h"

enum { MOST_SWEEPS = 12 }; /* Five or six end it, but for NaN. */
#define NEGLIGIBLE 1e-18

/* Makes the entry in row p and column q zero. */
ALWAYS_INLINE void rotate(struct eigen *m, int p, int q, int r)
{
    for (int i = 0; i < MATRICES; i++) {
        double entry = fabs(m->opposite[r][i]) > NEGLIGIBLE ? m->opposite[r][i] : 0;
        double half_gap = (m->diagonal[q][i] - m->diagonal[p][i]) / 2;
        double root = sqrt(half_gap * half_gap + entry * entry) + 1e-100;
        double tangent = entry / (half_gap + copysign(root, half_gap));
        double c = 1 / sqrt(1 + tangent * tangent), s = tangent * c;
        m->diagonal[p][i] -= tangent * entry;
        m->diagonal[q][i] += tangent * entry;
        double with_p = m->opposite[q][i], with_q = m->opposite[p][i];
        m->opposite[r][i] = 0;
        m->opposite[q][i] = c * with_p - s * with_q;
        m->opposite[p][i] = s * with_p + c * with_q;
        for (int axis = 0; axis < 3; axis++) {
            double a = m->vectors[p][axis][i], b = m->vectors[q][axis][i];
            m->vectors[p][axis][i] = c * a - s * b;
            m->vectors[q][axis][i] = s * a + c * b;
        }
    }
}

ALWAYS_INLINE bool is_diagonal(const struct eigen *m)
{
    int64_t left = 0;
    for (int entry = 0; entry < 3; entry++)
        for (int i = 0; i < MATRICES; i++)
            left += fabs(m->opposite[entry][i]) > NEGLIGIBLE;
    return !left;
}

ALWAYS_INLINE void swap_if(bool swap, double *a, double *b)
{
    double first = *a, second = *b;
    *a = swap ? second : first;
    *b = swap ? first : second;
}

ALWAYS_INLINE void order(struct eigen *m, int p, int q)
{
    for (int i = 0; i < MATRICES; i++) {
        bool swap = m->diagonal[p][i] < m->diagonal[q][i];
        swap_if(swap, &m->diagonal[p][i], &m->diagonal[q][i]);
        for (int axis = 0; axis < 3; axis++)
            swap_if(swap, &m->vectors[p][axis][i], &m->vectors[q][axis][i]);
    }
}

void VARIANT(diagonalize)(struct eigen *eigen)
{
    for (int entry = 0; entry < 9; entry++)
        for (int i = 0; i < MATRICES; i++)
            eigen->vectors[entry / 3][entry % 3][i] = entry % 4 == 0;
    for (int sweep = 0; sweep < MOST_SWEEPS && !is_diagonal(eigen); sweep++) {
        rotate(eigen, 0, 1, 2);
        rotate(eigen, 0, 2, 1);
        rotate(eigen, 1, 2, 0);
    }
    order(eigen, 0, 1);
    order(eigen, 1, 2);
    order(eigen, 0, 1);
}
