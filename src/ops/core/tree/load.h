#ifndef LOAD_H
#define LOAD_H

#include "tree.h"

/* Copies a span of the rows to the same span of the columns, and gives the number of finite points.
 * Those come first, and the indices of the others follow. */
int VARIANT(load_span)(o3l_call *call, const struct forest *forest, const real *rows,
                       struct span span, int32_t *finite_count);

#endif
