/* The gradients of the importances, for the four convolutions. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(sparse_conv_backprop_importance,
          (filters, inp_features, inp_importance, neighbors_index, neighbors_kernel_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, normalize,
           outputs_first),
          (neighbors_importance, inp_importance));

static int sparse_conv_backprop_importance(o3l_call *call)
{
    struct sparse_conv_backprop_importance_args args = sparse_conv_backprop_importance_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                .outputs_first = args.outputs_first->integer,
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    struct importance_results results = {
        O3L_RESULT(sparse_conv_backprop_importance, neighbors_importance),
        O3L_RESULT(sparse_conv_backprop_importance, inp_importance), -1};
    return run_importance_gradients(call, &operands, results);
}

const o3l_op sparse_conv_backprop_importance_op = {
    .signature =
        "open3dlike::sparse_conv_backprop_importance(Tensor filters, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, Tensor out_features_gradient, bool "
        "normalize=False, *, bool outputs_first=False) -> (Tensor neighbors_importance, Tensor "
        "inp_importance)",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout] if not outputs_first "
                "else [Cout, First, ...Rest, Cin]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
                "inp_features: T[N, Cin]\n"
                "neighbors_index: i32[E] in [0, N)\n"
                "neighbors_importance: T[E] | absent\n"
                "neighbors_row_splits: splits[M] of E\n"
                "require N < 2147483648 and M < 2147483648 and E < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> neighbors_importance: T[E] if given(neighbors_importance) else [0]\n"
                "-> inp_importance: T[N] if given(inp_importance) else [0]\n"
                "internal\n",
    .doc = "The gradients of sparse_conv with respect to its importances.\n"
           "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC PLAIN_SCALING_DOC SPARSE_FILTER_DOC
               LAYOUT_DOC SPARSE_EXAMPLE ">>> ops._internal.sparse_conv_backprop_importance(\n"
           "...     filters, features, [1, 1], *pairs, [[1], [1]]\n"
           "... ).inp_importance.tolist()\n"
           "[2.0, 33.0]\n",
    .run = sparse_conv_backprop_importance,
    .names = sparse_conv_backprop_importance_names,
};

O3L_NAMES(sparse_conv_transpose_backprop_importance,
          (filters, out_importance, inp_features, inp_neighbors_importance_sum,
           inp_neighbors_row_splits, neighbors_index, neighbors_kernel_index, neighbors_importance,
           neighbors_row_splits, out_features_gradient, normalize),
          (neighbors_importance, out_importance, inp_neighbors_importance_sum));

static int sparse_conv_transpose_backprop_importance(o3l_call *call)
{
    struct sparse_conv_transpose_backprop_importance_args args =
        sparse_conv_transpose_backprop_importance_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    struct importance_results results = {
        O3L_RESULT(sparse_conv_transpose_backprop_importance, neighbors_importance),
        O3L_RESULT(sparse_conv_transpose_backprop_importance, out_importance),
        O3L_RESULT(sparse_conv_transpose_backprop_importance, inp_neighbors_importance_sum)};
    return run_importance_gradients(call, &operands, results);
}

const o3l_op sparse_conv_transpose_backprop_importance_op = {
    .signature =
        "open3dlike::sparse_conv_transpose_backprop_importance(Tensor filters, Tensor? "
        "out_importance, Tensor inp_features, Tensor? inp_neighbors_importance_sum, Tensor "
        "inp_neighbors_row_splits, Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? "
        "neighbors_importance, Tensor neighbors_row_splits, Tensor out_features_gradient, bool "
        "normalize=False) -> (Tensor neighbors_importance, Tensor out_importance, Tensor "
        "inp_neighbors_importance_sum)",
    .contract =
        "T: f32 | f64\n"
        "filters: T[First, ...Rest, Cin, Cout]\n"
        "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
        "require First * Rest < 2147483648\n"
        "inp_features: T[N, Cin]\n"
        "neighbors_index: i32[E] in [0, N)\n"
        "neighbors_importance: T[E] | absent\n"
        "neighbors_row_splits: splits[M] of E\n"
        "require N < 2147483648 and M < 2147483648 and E < 2147483648\n"
        "out_importance: T[M] | absent\n"
        "inp_neighbors_importance_sum: T[N] | absent\n"
        "inp_neighbors_row_splits: splits[N] of E\n"
        "require E == 0 or given(neighbors_importance) or not given(inp_neighbors_importance_sum)\n"
        "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) or not "
        "given(neighbors_importance))\n"
        "out_features_gradient: T[M, Cout]\n"
        "-> neighbors_importance: T[E] if given(neighbors_importance) else [0]\n"
        "-> out_importance: T[M] if given(out_importance) else [0]\n"
        "-> inp_neighbors_importance_sum: T[N] if given(inp_neighbors_importance_sum) else [0]\n"
        "internal\n",
    .doc =
        "The gradients of sparse_conv_transpose with respect to its importances.\n"
        "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC TRANSPOSE_SCALING_DOC SPARSE_FILTER_DOC SPARSE_EXAMPLE
        ">>> ops._internal.sparse_conv_transpose_backprop_importance(\n"
        "...     filters, [1, 1], features, None, [0, 1, 3], *pairs, [[1], [1]]\n"
        "... ).out_importance.tolist()\n"
        "[32.0, 3.0]\n",
    .run = sparse_conv_transpose_backprop_importance,
    .names = sparse_conv_transpose_backprop_importance_names,
};

O3L_NAMES(continuous_conv_backprop_importance,
          (filters, out_positions, extents, offset, inp_positions, inp_features, inp_importance,
           neighbors_index, neighbors_importance, neighbors_row_splits, out_features_gradient,
           align_corners, coordinate_mapping, normalize, interpolation),
          (neighbors_importance, inp_importance));

static int continuous_conv_backprop_importance(o3l_call *call)
{
    struct continuous_conv_backprop_importance_args args =
        continuous_conv_backprop_importance_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    struct importance_results results = {
        O3L_RESULT(continuous_conv_backprop_importance, neighbors_importance),
        O3L_RESULT(continuous_conv_backprop_importance, inp_importance), -1};
    return run_importance_gradients(call, &operands, results);
}

const o3l_op continuous_conv_backprop_importance_op = {
    .signature =
        "open3dlike::continuous_conv_backprop_importance(Tensor filters, Tensor out_positions, "
        "Tensor extents, Tensor offset, Tensor inp_positions, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor? neighbors_importance, Tensor "
        "neighbors_row_splits, Tensor out_features_gradient, bool align_corners=False, str "
        "coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear') -> (Tensor neighbors_importance, Tensor inp_importance)",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[1, 1] | [1, 3] | [M, 1] | [M, 3] setting\n"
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
                "require N < 2147483648 and M < 2147483648 and E < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> neighbors_importance: T[E] if given(neighbors_importance) else [0]\n"
                "-> inp_importance: T[N] if given(inp_importance) else [0]\n"
                "internal\n",
    .doc = "The gradients of continuous_conv with respect to its importances.\n"
           "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC PLAIN_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each output "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops._internal.continuous_conv_backprop_importance(\n"
           "...     filters, centre, extents, offset, *inputs, [1], *pairs, [[1]]\n"
           "... ).inp_importance.tolist()\n"
           "[35.0]\n",
    .run = continuous_conv_backprop_importance,
    .names = continuous_conv_backprop_importance_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_transpose_backprop_importance,
          (filters, out_positions, out_importance, extents, offset, inp_positions, inp_features,
           inp_neighbors_importance_sum, inp_neighbors_row_splits, neighbors_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, align_corners,
           coordinate_mapping, normalize, interpolation),
          (neighbors_importance, out_importance, inp_neighbors_importance_sum));

static int continuous_conv_transpose_backprop_importance(o3l_call *call)
{
    struct continuous_conv_transpose_backprop_importance_args args =
        continuous_conv_transpose_backprop_importance_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    struct importance_results results = {
        O3L_RESULT(continuous_conv_transpose_backprop_importance, neighbors_importance),
        O3L_RESULT(continuous_conv_transpose_backprop_importance, out_importance),
        O3L_RESULT(continuous_conv_transpose_backprop_importance, inp_neighbors_importance_sum)};
    return run_importance_gradients(call, &operands, results);
}

const o3l_op continuous_conv_transpose_backprop_importance_op = {
    .signature = "open3dlike::continuous_conv_transpose_backprop_importance(Tensor filters, Tensor "
                 "out_positions, Tensor? out_importance, Tensor extents, Tensor offset, Tensor "
                 "inp_positions, Tensor inp_features, Tensor? inp_neighbors_importance_sum, Tensor "
                 "inp_neighbors_row_splits, Tensor neighbors_index, Tensor? neighbors_importance, "
                 "Tensor neighbors_row_splits, Tensor out_features_gradient, bool "
                 "align_corners=False, str coordinate_mapping='ball_to_cube_radial', bool "
                 "normalize=False, str interpolation='linear') -> (Tensor neighbors_importance, "
                 "Tensor out_importance, Tensor inp_neighbors_importance_sum)",
    .contract =
        "T: f32 | f64\n"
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
        "require N < 2147483648 and M < 2147483648 and E < 2147483648\n"
        "out_importance: T[M] | absent\n"
        "inp_neighbors_importance_sum: T[N] | absent\n"
        "inp_neighbors_row_splits: splits[N] of E\n"
        "require E == 0 or given(neighbors_importance) or not given(inp_neighbors_importance_sum)\n"
        "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) or not "
        "given(neighbors_importance))\n"
        "out_features_gradient: T[M, Cout]\n"
        "-> neighbors_importance: T[E] if given(neighbors_importance) else [0]\n"
        "-> out_importance: T[M] if given(out_importance) else [0]\n"
        "-> inp_neighbors_importance_sum: T[N] if given(inp_neighbors_importance_sum) else [0]\n"
        "internal\n",
    .doc = "The gradients of continuous_conv_transpose with respect to its importances.\n"
           "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC TRANSPOSE_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each input "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops._internal.continuous_conv_transpose_backprop_importance(\n"
           "...     filters, centre, [1], extents, offset, *inputs, None, [0, 1], *pairs, [[1]]\n"
           "... ).out_importance.tolist()\n"
           "[25.0]\n",
    .run = continuous_conv_transpose_backprop_importance,
    .names = continuous_conv_transpose_backprop_importance_names,
    .choices = {mapping_choices, interpolation_choices},
};
