/* From the arguments of a convolution op to the one sum of convolution.h. */
#ifndef PASSES_H
#define PASSES_H

#include "convolution.h"

/* What an op does not have is NULL or false. */
struct operands {
    const o3l_array *filters, *features, *index, *kernel_index, *row_splits, *out_gradient;
    bool outputs_first; /* The filters are [out][cells...][in], not [cells...][in][out]. */

    const o3l_array *pair_importance, *point_importance, *source_totals, *source_splits;
    bool normalize, transposed;

    const o3l_array *out_positions, *inp_positions, *extents, *offset;
    bool align_corners;
    enum mapping mapping;
    enum interpolation interpolation;
};

/* Initialisers for the arguments that several ops have under the same names. */
#define PAIR_OPERANDS(args)                                                                        \
    .filters = (args).filters->array, .features = (args).inp_features->array,                      \
    .index = (args).neighbors_index->array, .row_splits = (args).neighbors_row_splits->array,      \
    .pair_importance = (args).neighbors_importance->array, .normalize = (args).normalize->integer
#define TRANSPOSE_OPERANDS(args)                                                                   \
    .transposed = true, .point_importance = (args).out_importance->array,                          \
    .source_totals = (args).inp_neighbors_importance_sum->array,                                   \
    .source_splits = (args).inp_neighbors_row_splits->array
#define GEOMETRY_OPERANDS(args)                                                                    \
    .out_positions = (args).out_positions->array, .inp_positions = (args).inp_positions->array,    \
    .extents = (args).extents->array, .offset = (args).offset->array,                              \
    .align_corners = (args).align_corners->integer,                                                \
    .mapping = (enum mapping)(args).coordinate_mapping->choice,                                    \
    .interpolation = (enum interpolation)(args).interpolation->choice

/* Each computes the op's result number `result`. */
int run_forward(o3l_call *call, const struct operands *operands, int32_t result);
int run_filter_gradient(o3l_call *call, const struct operands *operands, int32_t result);
int run_input_gradient(o3l_call *call, const struct operands *operands, int32_t result);

/* The numbers of an op's results. Only a transpose has the totals. */
struct importance_results {
    int32_t pairs, points, source_totals;
};
struct geometry_results {
    int32_t out_positions, extents, offset, inp_positions;
};

/* These need fewer than 2^31 pairs. */
int run_importance_gradients(o3l_call *call, const struct operands *operands,
                             struct importance_results results);
int run_geometry_gradients(o3l_call *call, const struct operands *operands,
                           struct geometry_results results);

#endif
