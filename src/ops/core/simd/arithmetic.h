/* Vector operations beyond simd.h, for the ops that compute on features and cells. */
#ifndef ARITHMETIC_H
#define ARITHMETIC_H

#include <open3dlike/simd/arithmetic.h>

#include "simd.h"

#endif
