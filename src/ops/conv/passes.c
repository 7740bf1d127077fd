#include "passes.h"

#include "core/arrays.h"
#include "core/segments/reduction.h"
#include "core/sort/counting_sort.h"

enum { POINTS_PER_TASK = 1 << 16 };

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

static int set_geometry(o3l_call *call, const struct operands *operands, struct pass *pass)
{
    if (!operands->extents)
        return O3L_OK;
    pass->geometry = geometry_of(operands);
    pass->convolution.geometry = &pass->geometry;
    return pass->convolution.pairs.count ? check_geometry(call, &pass->convolution) : O3L_OK;
}

static bool has_terms(const struct operands *operands)
{
    return operands->index->size && operands->filters->size;
}

static struct scaling scaling_of(const struct operands *operands)
{
    return (struct scaling){.pair_importance = data_of(operands->pair_importance),
                            .point_importance = data_of(operands->point_importance),
                            .source_totals = data_of(operands->source_totals),
                            .source_splits = data_of(operands->source_splits),
                            .normalize = operands->normalize,
                            .transposed = operands->transposed};
}

static int set_scales(o3l_call *call, const struct operands *operands, struct pass *pass)
{
    if (!operands->normalize && !operands->pair_importance && !operands->point_importance)
        return O3L_OK;
    struct scaling scaling = scaling_of(operands);
    return PICK_VARIANT(scale_pairs, call, pass->convolution.dtype)(call, &scaling,
                                                                    &pass->convolution.pairs);
}

static int clear(o3l_call *call, o3l_array *array)
{
    return o3l_zero(call, array->data, array->size * o3l_item_bytes(array->dtype));
}

/* What the passes with one result share: checks the geometry, makes the result, scales the pairs.
 */
static int start_pass(o3l_call *call, const struct operands *operands, int32_t result, int32_t rank,
                      const int64_t *shape, struct pass *pass)
{
    if (set_geometry(call, operands, pass) != O3L_OK)
        return O3L_FAILED;
    o3l_array *output = o3l_output(call, result, pass->convolution.dtype, rank, shape);
    if (!output)
        return O3L_FAILED;
    if (!has_terms(operands))
        return clear(call, output);
    pass->result = output->data;
    return set_scales(call, operands, pass);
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

/* Zeros like the argument, or of shape [0] for one that is absent. NULL on failure. */
static o3l_array *zero_gradient(o3l_call *call, const struct operands *operands, int32_t result,
                                const o3l_array *argument)
{
    o3l_dtype dtype = operands->filters->dtype;
    o3l_array *output = argument ? o3l_output(call, result, dtype, argument->rank, argument->shape)
                                 : o3l_output_1d(call, result, dtype, 0);
    if (!output || clear(call, output) != O3L_OK)
        return NULL;
    return output;
}

/* The pairs of each source. The sort needs keys that no other thread can change. */
static int group_by_source(o3l_call *call, const struct pairs *pairs, struct segments *groups)
{
    const int32_t *keys =
        copy_to_scratch(call, pairs->sources, pairs->count * (int64_t)sizeof *keys);
    *groups = (struct segments){pairs->source_count, NULL, NULL};
    return keys ? list_members(call, groups, keys, pairs->count) : O3L_FAILED;
}

/* Each group's sum of `shares`, which have `width` numbers for each pair. */
static int add_shares(o3l_call *call, struct segments groups, void *shares, int64_t width,
                      o3l_array *sums)
{
    return reduce_segments(call, &(struct reduction){groups, REDUCE_SUM, sums->dtype, width,
                                                     .values = shares, .results = sums->data});
}

int run_importance_gradients(o3l_call *call, const struct operands *operands,
                             struct importance_results results)
{
    struct pass pass = {.convolution = convolution_of(operands)};
    const struct pairs *pairs = &pass.convolution.pairs;
    o3l_dtype dtype = pass.convolution.dtype;
    if (set_geometry(call, operands, &pass) != O3L_OK)
        return O3L_FAILED;
    o3l_array *of_pairs = zero_gradient(call, operands, results.pairs, operands->pair_importance);
    o3l_array *of_points =
        zero_gradient(call, operands, results.points, operands->point_importance);
    o3l_array *of_sources = of_points;
    if (operands->transposed)
        of_sources = zero_gradient(call, operands, results.source_totals, operands->source_totals);
    if (!of_pairs || !of_points || !of_sources)
        return O3L_FAILED;
    if (!has_terms(operands))
        return O3L_OK;

    struct scaling scaling = scaling_of(operands);
    struct scaling_gradients gradients = {
        .of_pairs = of_pairs->size ? of_pairs->data : NULL,
        .of_rows = operands->transposed && of_points->size ? of_points->data : NULL,
        .shares = o3l_scratch(call, pairs->count, o3l_item_bytes(dtype))};
    struct pair_gradients responses = {operands->out_gradient->data, .responses = gradients.shares};
    if (!gradients.shares ||
        PICK_VARIANT(find_pair_gradients, call, dtype)(call, &pass.convolution, &responses) ||
        PICK_VARIANT(find_scaling_gradients, call, dtype)(call, &scaling, pairs, &gradients))
        return O3L_FAILED;
    if (!of_sources->size)
        return O3L_OK;
    struct segments by_source;
    if (group_by_source(call, pairs, &by_source) != O3L_OK)
        return O3L_FAILED;
    return add_shares(call, by_source, gradients.shares, 1, of_sources);
}

static int negate(o3l_call *call, void *array, int64_t begin, int64_t end)
{
    (void)call;
    for (int64_t i = begin; i < end; i++)
        set_real_at(array, i, 0 - real_at(array, i));
    return O3L_OK;
}

/* From the gradients on x, y and z to that of an extent that serves all three. */
static int join_axes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    o3l_array *by_axis = context, *joined = by_axis + 1;
    for (int64_t i = begin; i < end; i++)
        set_real_at(joined, i,
                    real_at(by_axis, 3 * i) + real_at(by_axis, 3 * i + 1) +
                        real_at(by_axis, 3 * i + 2));
    return O3L_OK;
}

static int write_extent_gradient(o3l_call *call, const struct pair_gradients *gradients,
                                 struct segments by_centre, o3l_array *of_extents)
{
    int64_t rows = of_extents->shape[0];
    bool has_axes = of_extents->shape[1] == 3;
    o3l_array by_axis = *of_extents;
    if (!has_axes && !(by_axis.data = o3l_scratch(call, 3 * rows, o3l_item_bytes(by_axis.dtype))))
        return O3L_FAILED;
    if (rows == 1)
        for (int axis = 0; axis < 3; axis++)
            set_real_at(&by_axis, axis, gradients->extent_sums[axis]);
    else if (add_shares(call, by_centre, gradients->by_extent, 3, &by_axis) != O3L_OK)
        return O3L_FAILED;
    if (has_axes)
        return O3L_OK;
    return o3l_parallel_for(call, rows, POINTS_PER_TASK, join_axes,
                            (o3l_array[]){by_axis, *of_extents});
}

int run_geometry_gradients(o3l_call *call, const struct operands *operands,
                           struct geometry_results results)
{
    struct pass pass = {.convolution = convolution_of(operands)};
    const struct pairs *pairs = &pass.convolution.pairs;
    o3l_dtype dtype = pass.convolution.dtype;
    if (set_geometry(call, operands, &pass) != O3L_OK)
        return O3L_FAILED;
    o3l_array *of_rows =
        zero_gradient(call, operands, results.out_positions, operands->out_positions);
    o3l_array *of_extents = zero_gradient(call, operands, results.extents, operands->extents);
    o3l_array *of_offset = zero_gradient(call, operands, results.offset, operands->offset);
    o3l_array *of_sources =
        zero_gradient(call, operands, results.inp_positions, operands->inp_positions);
    if (!of_rows || !of_extents || !of_offset || !of_sources)
        return O3L_FAILED;
    if (!has_terms(operands) || operands->interpolation == NEAREST_NEIGHBOR)
        return O3L_OK;

    int64_t pair_bytes = 3 * o3l_item_bytes(dtype);
    struct pair_gradients gradients = {operands->out_gradient->data,
                                       .by_source = o3l_scratch(call, pairs->count, pair_bytes)};
    if (pass.geometry.extent_rows > 1 &&
        !(gradients.by_extent = o3l_scratch(call, pairs->count, pair_bytes)))
        return O3L_FAILED;
    struct segments by_row, by_source;
    if (!gradients.by_source || set_scales(call, operands, &pass) ||
        PICK_VARIANT(find_pair_gradients, call, dtype)(call, &pass.convolution, &gradients) ||
        segments_of_splits(call, &by_row, operands->row_splits, pairs->count) ||
        group_by_source(call, pairs, &by_source) ||
        add_shares(call, by_source, gradients.by_source, 3, of_sources) ||
        add_shares(call, by_row, gradients.by_source, 3, of_rows) ||
        o3l_parallel_for(call, of_rows->size, POINTS_PER_TASK, negate, of_rows))
        return O3L_FAILED;
    for (int axis = 0; axis < 3; axis++)
        set_real_at(of_offset, axis, gradients.offset_sums[axis]);
    return write_extent_gradient(call, &gradients, operands->transposed ? by_source : by_row,
                                 of_extents);
}
