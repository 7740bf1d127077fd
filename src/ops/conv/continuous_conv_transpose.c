/* The transposed continuous convolution and the gradients of its filters and features. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(continuous_conv_transpose,
          (filters, out_positions, out_importance, extents, offset, inp_positions, inp_features,
           inp_neighbors_index, inp_neighbors_importance_sum, inp_neighbors_row_splits,
           neighbors_index, neighbors_importance, neighbors_row_splits, align_corners,
           coordinate_mapping, normalize, interpolation, max_temp_mem_MB, allow_tf32),
          (out));

static int continuous_conv_transpose(o3l_call *call)
{
    struct continuous_conv_transpose_args args = continuous_conv_transpose_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                GEOMETRY_OPERANDS(args)};
    return run_forward(call, &operands, O3L_RESULT(continuous_conv_transpose, out));
}

const o3l_op continuous_conv_transpose_op = {
    .signature =
        "open3dlike::continuous_conv_transpose(Tensor filters, Tensor out_positions, Tensor? "
        "out_importance, Tensor extents, Tensor offset, Tensor inp_positions, Tensor "
        "inp_features, Tensor inp_neighbors_index, Tensor? inp_neighbors_importance_sum, "
        "Tensor inp_neighbors_row_splits, Tensor neighbors_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, bool align_corners=False, str "
        "coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear', int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[1, 1] | [1, 3] | [N, 1] | [N, 3] setting\n"
                "offset: T[3] setting\n"
                "inp_positions: T[N, 3]\n"
                "coordinate_mapping: 'ball_to_cube_radial' | 'ball_to_cube_volume_preserving' | "
                "'identity'\n"
                "interpolation: 'linear' | 'linear_border' | 'nearest_neighbor'\n"
                /* Cell numbers are computed in T, which counts exactly up to 2^24. */
                "require D * H * W > 0\n"
                "require D * H * W <= 16777216\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "out_importance: T[M] | absent\n"
                "inp_neighbors_importance_sum: T[N] | absent\n"
                "inp_neighbors_row_splits: splits[N] of E\n"
                "require E == 0 or given(neighbors_importance) or not "
                "given(inp_neighbors_importance_sum)\n"
                "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) or not "
                "given(neighbors_importance))\n"
                "inp_neighbors_index: i32 | i64 [E]\n"
                "-> out: T[M, Cout]\n"
                "linear filters, inp_features\n"
                "gradient filters: "
                "continuous_conv_transpose_backprop_filter(out_features_gradient=grad(out))\n"
                "gradient inp_features: "
                "continuous_conv_transpose_backprop_input(out_features_gradient=grad(out))\n"
                "gradient neighbors_importance, out_importance, inp_neighbors_importance_sum: "
                "continuous_conv_transpose_backprop_importance(out_features_gradient=grad(out))\n"
                "gradient out_positions, extents, offset, inp_positions: "
                "continuous_conv_transpose_backprop_geometry(out_features_gradient=grad(out))\n",
    .doc = "The transpose of continuous_conv, whose filter sits on each input point.\n"
           "\n"
           "Each pair adds its input's features, times the filter's value at the output's "
           "position less the input's, to its output. For an adjoint, swap the last two axes of "
           "filters.\n"
           "@see continuous_conv, invert_neighbors_list\n"
           "@return out One row for each output point; zeros if it has no pairs.\n" PAIR_DOC
               TRANSPOSE_SCALING_DOC INVERSE_INDEX_DOC
           "@param extents The full width of the filter: for all points or for each input "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE ">>> by_input = [0], None, [0, 1]\n"
           ">>> ops.continuous_conv_transpose(\n"
           "...     filters, centre, None, extents, offset, *inputs, *by_input, *pairs)\n"
           "array([[25.]])\n",
    .run = continuous_conv_transpose,
    .names = continuous_conv_transpose_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_transpose_backprop_filter,
          (filters, out_positions, out_importance, extents, offset, inp_positions, inp_features,
           inp_neighbors_importance_sum, inp_neighbors_row_splits, neighbors_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, align_corners,
           coordinate_mapping, normalize, interpolation, max_temp_mem_MB, allow_tf32),
          (out));

static int continuous_conv_transpose_backprop_filter(o3l_call *call)
{
    struct continuous_conv_transpose_backprop_filter_args args =
        continuous_conv_transpose_backprop_filter_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    return run_filter_gradient(call, &operands,
                               O3L_RESULT(continuous_conv_transpose_backprop_filter, out));
}

const o3l_op continuous_conv_transpose_backprop_filter_op = {
    .signature =
        "open3dlike::continuous_conv_transpose_backprop_filter(Tensor filters, Tensor "
        "out_positions, Tensor? out_importance, Tensor extents, Tensor offset, Tensor "
        "inp_positions, Tensor inp_features, Tensor? inp_neighbors_importance_sum, Tensor "
        "inp_neighbors_row_splits, Tensor neighbors_index, Tensor? neighbors_importance, "
        "Tensor neighbors_row_splits, Tensor out_features_gradient, bool align_corners=False, "
        "str coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear', int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[1, 1] | [1, 3] | [N, 1] | [N, 3] setting\n"
                "offset: T[3] setting\n"
                "inp_positions: T[N, 3]\n"
                "coordinate_mapping: 'ball_to_cube_radial' | 'ball_to_cube_volume_preserving' | "
                "'identity'\n"
                "interpolation: 'linear' | 'linear_border' | 'nearest_neighbor'\n"
                "require D * H * W > 0\n"
                "require D * H * W <= 16777216\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "out_importance: T[M] | absent\n"
                "inp_neighbors_importance_sum: T[N] | absent\n"
                "inp_neighbors_row_splits: splits[N] of E\n"
                "require E == 0 or given(neighbors_importance) or not "
                "given(inp_neighbors_importance_sum)\n"
                "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) or not "
                "given(neighbors_importance))\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[D, H, W, Cin, Cout]\n",
    .doc = "The gradient of continuous_conv_transpose with respect to its filters.\n"
           "\n" FILTER_GRADIENT_DOC PAIR_DOC TRANSPOSE_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each input "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops.continuous_conv_transpose_backprop_filter(\n"
           "...     filters, centre, None, extents, offset, *inputs, None, [0, 1], *pairs, "
           "[[1]]\n"
           "... ).ravel()\n"
           "array([1.5, 0.5])\n",
    .run = continuous_conv_transpose_backprop_filter,
    .names = continuous_conv_transpose_backprop_filter_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_transpose_backprop_input,
          (filters, out_positions, out_importance, extents, offset, inp_positions, inp_features,
           inp_neighbors_index, inp_neighbors_importance_sum, inp_neighbors_row_splits,
           neighbors_index, neighbors_importance, neighbors_row_splits, out_features_gradient,
           align_corners, coordinate_mapping, normalize, interpolation, max_temp_mem_MB,
           allow_tf32),
          (out));

static int continuous_conv_transpose_backprop_input(o3l_call *call)
{
    struct continuous_conv_transpose_backprop_input_args args =
        continuous_conv_transpose_backprop_input_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    return run_input_gradient(call, &operands,
                              O3L_RESULT(continuous_conv_transpose_backprop_input, out));
}

const o3l_op continuous_conv_transpose_backprop_input_op = {
    .signature =
        "open3dlike::continuous_conv_transpose_backprop_input(Tensor filters, Tensor "
        "out_positions, Tensor? out_importance, Tensor extents, Tensor offset, Tensor "
        "inp_positions, Tensor inp_features, Tensor inp_neighbors_index, Tensor? "
        "inp_neighbors_importance_sum, Tensor inp_neighbors_row_splits, Tensor "
        "neighbors_index, Tensor? neighbors_importance, Tensor neighbors_row_splits, Tensor "
        "out_features_gradient, bool align_corners=False, str "
        "coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear', int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[1, 1] | [1, 3] | [N, 1] | [N, 3] setting\n"
                "offset: T[3] setting\n"
                "inp_positions: T[N, 3]\n"
                "coordinate_mapping: 'ball_to_cube_radial' | 'ball_to_cube_volume_preserving' | "
                "'identity'\n"
                "interpolation: 'linear' | 'linear_border' | 'nearest_neighbor'\n"
                "require D * H * W > 0\n"
                "require D * H * W <= 16777216\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648\n"
                "out_importance: T[M] | absent\n"
                "inp_neighbors_importance_sum: T[N] | absent\n"
                "inp_neighbors_row_splits: splits[N] of E\n"
                "require E == 0 or given(neighbors_importance) or not "
                "given(inp_neighbors_importance_sum)\n"
                "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) or not "
                "given(neighbors_importance))\n"
                "inp_neighbors_index: i32 | i64 [E]\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[N, Cin]\n",
    .doc = "The gradient of continuous_conv_transpose with respect to its inp_features.\n"
           "\n" INPUT_GRADIENT_DOC PAIR_DOC TRANSPOSE_SCALING_DOC INVERSE_INDEX_DOC
           "@param extents The full width of the filter: for all points or for each input "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE ">>> by_input = [0], None, [0, 1]\n"
           ">>> ops.continuous_conv_transpose_backprop_input(\n"
           "...     filters, centre, None, extents, offset, *inputs, *by_input, *pairs, [[1]])\n"
           "array([[12.5]])\n",
    .run = continuous_conv_transpose_backprop_input,
    .names = continuous_conv_transpose_backprop_input_names,
    .choices = {mapping_choices, interpolation_choices},
};
