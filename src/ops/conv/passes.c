#include "passes.h"

struct pass {
    struct convolution convolution;
    struct geometry geometry;
    void *result; /* NULL if the sum has no terms: then the result is already zero */
};

static const void *data_of(const o3l_array *array)
{
    return array ? array->data : NULL;
}

static struct convolution convolution_of(const struct operands *operands)
{
    const o3l_array *filters = operands->filters, *cells = operands->kernel_index;
    int64_t ins = operands->features->shape[1];
    int64_t outs = filters->shape[operands->outputs_first ? 0 : filters->rank - 1];
    int64_t cell_count = filters->size ? filters->size / ins / outs : 0;
    struct filter_strides cells_first = {.cell = ins * outs, .in = outs, .out = 1};
    struct filter_strides outputs_first = {.cell = ins, .in = 1, .out = cell_count * ins};
    return (struct convolution){
        .dtype = filters->dtype,
        .pairs = {.count = operands->index->size,
                  .row_count = operands->row_splits->size - 1,
                  .source_count = operands->features->shape[0],
                  .splits = operands->row_splits->data,
                  .sources = operands->index->data,
                  .cells = data_of(cells),
                  .cells_are_bytes = cells && cells->dtype == O3L_U8},
        .cell_count = cell_count,
        .in_channels = ins,
        .out_channels = outs,
        .features = operands->features->data,
        .filters = filters->data,
        .strides = operands->outputs_first ? outputs_first : cells_first,
    };
}

static struct geometry geometry_of(const struct operands *operands)
{
    const int64_t *shape = operands->filters->shape;
    return (struct geometry){
        .row_positions = operands->out_positions->data,
        .source_positions = operands->inp_positions->data,
        .extents = operands->extents->data,
        .offset = operands->offset->data,
        .extent_rows = operands->extents->shape[0],
        .extent_columns = operands->extents->shape[1],
        .sides = {shape[2], shape[1], shape[0]},
        .centred_on_source = operands->transposed,
        .align_corners = operands->align_corners,
        .mapping = operands->mapping,
        .interpolation = operands->interpolation,
    };
}

/* What the three passes share: checks the geometry, makes the result, and scales the pairs. */
static int start_pass(o3l_call *call, const struct operands *operands, int32_t result, int32_t rank,
                      const int64_t *shape, struct pass *pass)
{
    struct convolution *convolution = &pass->convolution;
    o3l_dtype dtype = convolution->dtype;
    if (operands->extents) {
        pass->geometry = geometry_of(operands);
        convolution->geometry = &pass->geometry;
        if (convolution->pairs.count && check_geometry(call, convolution) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_array *output = o3l_output(call, result, dtype, rank, shape);
    if (!output)
        return O3L_FAILED;
    if (!convolution->pairs.count || !operands->filters->size)
        return o3l_zero(call, output->data, output->size * o3l_item_bytes(dtype));
    pass->result = output->data;
    if (!operands->normalize && !operands->pair_importance && !operands->point_importance)
        return O3L_OK;
    struct scaling scaling = {.pair_importance = data_of(operands->pair_importance),
                              .point_importance = data_of(operands->point_importance),
                              .source_totals = data_of(operands->source_totals),
                              .source_splits = data_of(operands->source_splits),
                              .normalize = operands->normalize,
                              .transposed = operands->transposed};
    return PICK_VARIANT(scale_pairs, call, dtype)(call, &scaling, &convolution->pairs);
}

int run_forward(o3l_call *call, const struct operands *operands, int32_t result)
{
    struct pass pass = {.convolution = convolution_of(operands)};
    const struct convolution *convolution = &pass.convolution;
    int64_t shape[] = {convolution->pairs.row_count, convolution->out_channels};
    int status = start_pass(call, operands, result, 2, shape, &pass);
    if (status != O3L_OK || !pass.result)
        return status;
    return PICK_VARIANT(convolve, call, convolution->dtype)(call, convolution, pass.result);
}

int run_filter_gradient(o3l_call *call, const struct operands *operands, int32_t result)
{
    struct pass pass = {.convolution = convolution_of(operands)};
    const o3l_array *filters = operands->filters;
    int status = start_pass(call, operands, result, filters->rank, filters->shape, &pass);
    if (status != O3L_OK || !pass.result)
        return status;
    return PICK_VARIANT(filter_gradient, call, filters->dtype)(
        call, &pass.convolution, operands->out_gradient->data, pass.result);
}

/* The same sum, from the rows to the sources and with each matrix transposed. */
int run_input_gradient(o3l_call *call, const struct operands *operands, int32_t result)
{
    struct pass pass = {.convolution = convolution_of(operands)};
    int status = start_pass(call, operands, result, 2, operands->features->shape, &pass);
    if (status != O3L_OK || !pass.result)
        return status;
    const struct convolution *forward = &pass.convolution;
    struct convolution backward = *forward;
    backward.features = operands->out_gradient->data;
    backward.in_channels = forward->out_channels;
    backward.out_channels = forward->in_channels;
    backward.strides.in = forward->strides.out;
    backward.strides.out = forward->strides.in;
    struct geometry geometry = pass.geometry;
    geometry.row_positions = pass.geometry.source_positions;
    geometry.source_positions = pass.geometry.row_positions;
    geometry.centred_on_source = !pass.geometry.centred_on_source;
    backward.geometry = forward->geometry ? &geometry : NULL;
    if (invert_pairs(call, forward, &backward.pairs) != O3L_OK)
        return O3L_FAILED;
    return PICK_VARIANT(convolve, call, backward.dtype)(call, &backward, pass.result);
}
