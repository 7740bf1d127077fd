/* Binding size variables from shapes. */
#ifndef SIZES_H
#define SIZES_H

#include "check/frame.h"

/* Sets array->size. False if an axis is negative or the bytes would overflow. */
bool count_elements(o3l_array *array);
/* The size if it is known, else its symbol, else NULL. */
const struct size *size_so_far(const struct frame *frame, int size);
/* Binds sizes from the first of the alternatives that fits. NULL fits all. */
bool match_shape(struct frame *frame, const struct parameter *source, const struct shape *shape,
                 int rank, const int64_t *axes);
/* Gives an array of shape [0] the first of its rule's shapes that has no rows, and known lengths on
 * its other axes. False if there is none. */
bool reshape_empty_list(struct frame *frame, const struct parameter *source, o3l_array *array);

#endif
