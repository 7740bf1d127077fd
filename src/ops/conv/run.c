/* From the arguments of any of the twelve ops to the one sum of convolution.h. */
#include "convolution.h"
#include "core/zeros.h"
#include "declaration.h"

struct request {
    struct convolution convolution;
    struct geometry geometry;
    struct scaling scaling;
    const o3l_array *filters;
    const void *out_gradient;
};

static const void *data_of(const o3l_value *value)
{
    return value->array ? value->array->data : NULL;
}

/* All signatures list what they share in the same order. */
static void read_arguments(const o3l_value *const *next, enum family family, enum pass pass,
                           struct request *request)
{
    struct convolution *convolution = &request->convolution;
    struct geometry *geometry = &request->geometry;
    struct scaling *scaling = &request->scaling;
    struct pairs *pairs = &convolution->pairs;
    bool continuous = family & CONTINUOUS, transposed = family & TRANSPOSED;

    const o3l_array *filters = request->filters = (*next++)->array;
    convolution->dtype = filters->dtype;
    convolution->filters = filters->data;
    convolution->in_channels = filters->shape[filters->rank - 2];
    convolution->out_channels = filters->shape[filters->rank - 1];
    if (filters->size)
        convolution->cell_count =
            filters->size / convolution->in_channels / convolution->out_channels;
    if (continuous)
        geometry->row_positions = data_of(*next++);
    if (transposed)
        scaling->point_importance = data_of(*next++);
    if (continuous) {
        const o3l_array *extents = (*next++)->array;
        geometry->extents = extents->data;
        geometry->extent_rows = extents->shape[0];
        geometry->extent_columns = extents->shape[1];
        geometry->offset = data_of(*next++);
        geometry->source_positions = data_of(*next++);
        geometry->centred_on_source = transposed;
        for (int axis = 0; axis < 3; axis++)
            geometry->sides[axis] = filters->shape[2 - axis];
        convolution->geometry = geometry;
    }
    pairs->source_count = (*next)->array->shape[0];
    convolution->features = data_of(*next++);
    if (transposed) {
        next += pass != FILTER_GRADIENT; /* inp_neighbors_index */
        scaling->source_totals = data_of(*next++);
        scaling->source_splits = data_of(*next++);
        scaling->transposed = true;
    } else {
        scaling->point_importance = data_of(*next++);
    }
    pairs->count = (*next)->array->size;
    pairs->sources = data_of(*next++);
    if (!continuous) {
        pairs->cells_are_bytes = (*next)->array->dtype == O3L_U8;
        pairs->cells = data_of(*next++);
    }
    scaling->pair_importance = data_of(*next++);
    pairs->row_count = (*next)->array->size - 1;
    pairs->splits = data_of(*next++);
    if (pass != FORWARD)
        request->out_gradient = data_of(*next++);
    if (continuous) {
        geometry->align_corners = (*next++)->integer;
        geometry->mapping = (enum mapping)(*next++)->choice;
    }
    scaling->normalize = (*next++)->integer;
    if (continuous)
        geometry->interpolation = (enum interpolation)(*next)->choice;
}

/* The gradient of the features is the same sum, flowing from the rows to the sources. */
static int turn_round(o3l_call *call, struct request *request)
{
    const struct convolution forward = request->convolution;
    struct convolution *backward = &request->convolution;
    backward->features = request->out_gradient;
    backward->in_channels = forward.out_channels;
    backward->out_channels = forward.in_channels;
    backward->filters_are_transposed = true;
    struct geometry *geometry = &request->geometry;
    const void *row_positions = geometry->row_positions;
    geometry->row_positions = geometry->source_positions;
    geometry->source_positions = row_positions;
    geometry->centred_on_source = !geometry->centred_on_source;
    return invert_pairs(call, &forward, &backward->pairs);
}

static o3l_array *make_result(o3l_call *call, const struct request *request, enum pass pass)
{
    const struct convolution *convolution = &request->convolution;
    if (pass == FILTER_GRADIENT)
        return o3l_output(call, 0, convolution->dtype, request->filters->rank,
                          request->filters->shape);
    int64_t outputs[] = {convolution->pairs.row_count, convolution->out_channels};
    int64_t inputs[] = {convolution->pairs.source_count, convolution->in_channels};
    return o3l_output(call, 0, convolution->dtype, 2, pass == FORWARD ? outputs : inputs);
}

int run_convolution(o3l_call *call, enum family family, enum pass pass)
{
    struct request request = {0};
    read_arguments(call->args, family, pass, &request);
    struct convolution *convolution = &request.convolution;
    const struct scaling *scaling = &request.scaling;
    o3l_dtype dtype = convolution->dtype;
    if (convolution->geometry && convolution->pairs.count && check_geometry(call, convolution))
        return O3L_FAILED;
    o3l_array *result = make_result(call, &request, pass);
    if (!result)
        return O3L_FAILED;
    if (!convolution->pairs.count || !request.filters->size)
        return fill_with_zeros(call, result->data, result->size * o3l_item_bytes(dtype));
    if ((scaling->normalize || scaling->pair_importance || scaling->point_importance) &&
        PICK_VARIANT(scale_pairs, call, dtype)(call, scaling, &convolution->pairs) != O3L_OK)
        return O3L_FAILED;
    if (pass == FILTER_GRADIENT)
        return PICK_VARIANT(filter_gradient, call, dtype)(call, convolution, request.out_gradient,
                                                          result->data);
    if (pass == INPUT_GRADIENT && turn_round(call, &request) != O3L_OK)
        return O3L_FAILED;
    return PICK_VARIANT(convolve, call, dtype)(call, convolution, result->data);
}
