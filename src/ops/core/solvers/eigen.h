/* Eigenvalues and eigenvectors of symmetric 3x3 matrices, many at a time. For *.simd.c files. */
#ifndef EIGEN_H
#define EIGEN_H

#include "core/simd/simd.h"

enum { MATRICES = 32 };

struct eigen {
    /* Given with a trace of about 1 or 0. The diagonal becomes the eigenvalues, largest first. */
    _Alignas(64) double diagonal[3][MATRICES];
    double opposite[3][MATRICES];   /* The entry that is neither in row nor in column i. */
    double vectors[3][3][MATRICES]; /* The unit eigenvector of each eigenvalue. */
};

/* The result for one matrix does not depend on the others. */
void VARIANT(diagonalize)(struct eigen *eigen);

#endif
