/* What the ops that reduce rows have in common. */
#ifndef REDUCE_OPS_H
#define REDUCE_OPS_H

#include "scatter.h"

O3L_NAMES(segment_reduce, (values, row_splits, reduce), (values, arg));
O3L_NAMES(scatter_reduce, (values, index, size, reduce), (values, arg));
O3L_NAMES(segment_reduce_grad, (values_gradient, row_splits, arg, num_values, reduce), (out));
O3L_NAMES(scatter_reduce_grad, (values_gradient, index, arg, reduce), (out));

/* Each runs an op with those names. For `is_lenient`, see struct reduction. */
int run_segment_reduce(o3l_call *call, bool is_lenient);
int run_scatter_reduce(o3l_call *call, bool is_lenient);
int segment_reduce_grad(o3l_call *call);
int scatter_reduce_grad(o3l_call *call);

#define REDUCE_PARAMETERS                                                                          \
    "@param values A row of any shape for each member.\n"                                          \
    "@param reduce What to make of the rows of a segment, channel by channel.\n"                   \
    "@return values A row for each segment.\n"
#define GRADIENT_PARAMETERS                                                                        \
    "@param values_gradient The gradient of the reduced values.\n"                                 \
    "@param arg The op's other result. Only min and max need it.\n"                                \
    "@param reduce As it was given to the op.\n"                                                   \
    "@return out The gradient of each row of the values.\n"

#endif
