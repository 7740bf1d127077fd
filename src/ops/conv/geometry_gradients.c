/* The gradients of the positions, the extents and the offset, for the continuous convolutions. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(continuous_conv_backprop_geometry,
          (filters, out_positions, extents, offset, inp_positions, inp_features, inp_importance,
           neighbors_index, neighbors_importance, neighbors_row_splits, out_features_gradient,
           align_corners, coordinate_mapping, normalize, interpolation),
          (out_positions, extents, offset, inp_positions));

static int continuous_conv_backprop_geometry(o3l_call *call)
{
    struct continuous_conv_backprop_geometry_args args =
        continuous_conv_backprop_geometry_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    struct geometry_results results = {
        O3L_RESULT(continuous_conv_backprop_geometry, out_positions),
        O3L_RESULT(continuous_conv_backprop_geometry, extents),
        O3L_RESULT(continuous_conv_backprop_geometry, offset),
        O3L_RESULT(continuous_conv_backprop_geometry, inp_positions)};
    return run_geometry_gradients(call, &operands, results);
}

const o3l_op continuous_conv_backprop_geometry_op = {
    .signature = "open3dlike::continuous_conv_backprop_geometry(Tensor filters, Tensor "
                 "out_positions, Tensor extents, Tensor offset, Tensor inp_positions, Tensor "
                 "inp_features, Tensor? inp_importance, Tensor neighbors_index, Tensor? "
                 "neighbors_importance, Tensor neighbors_row_splits, Tensor out_features_gradient, "
                 "bool align_corners=False, str coordinate_mapping='ball_to_cube_radial', bool "
                 "normalize=False, str interpolation='linear') -> (Tensor out_positions, Tensor "
                 "extents, Tensor offset, Tensor inp_positions)",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[P, A] setting\n"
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
                "require (P == 1 or P == M) and (A == 1 or A == 3)\n"
                "-> out_positions: T[M, 3]\n"
                "-> extents: T[P, A]\n"
                "-> offset: T[3]\n"
                "-> inp_positions: T[N, 3]\n"
                "internal\n",
    .doc = "The gradients of continuous_conv with respect to its positions, extents and offset.\n"
           "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC PLAIN_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each output "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops._internal.continuous_conv_backprop_geometry(\n"
           "...     filters, centre, extents, offset, *inputs, None, *pairs, [[1]]\n"
           "... ).inp_positions.tolist()\n"
           "[[10.0, 0.0, 0.0]]\n",
    .run = continuous_conv_backprop_geometry,
    .names = continuous_conv_backprop_geometry_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_transpose_backprop_geometry,
          (filters, out_positions, out_importance, extents, offset, inp_positions, inp_features,
           inp_neighbors_importance_sum, inp_neighbors_row_splits, neighbors_index,
           neighbors_importance, neighbors_row_splits, out_features_gradient, align_corners,
           coordinate_mapping, normalize, interpolation),
          (out_positions, extents, offset, inp_positions));

static int continuous_conv_transpose_backprop_geometry(o3l_call *call)
{
    struct continuous_conv_transpose_backprop_geometry_args args =
        continuous_conv_transpose_backprop_geometry_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    struct geometry_results results = {
        O3L_RESULT(continuous_conv_transpose_backprop_geometry, out_positions),
        O3L_RESULT(continuous_conv_transpose_backprop_geometry, extents),
        O3L_RESULT(continuous_conv_transpose_backprop_geometry, offset),
        O3L_RESULT(continuous_conv_transpose_backprop_geometry, inp_positions)};
    return run_geometry_gradients(call, &operands, results);
}

const o3l_op continuous_conv_transpose_backprop_geometry_op = {
    .signature = "open3dlike::continuous_conv_transpose_backprop_geometry(Tensor filters, Tensor "
                 "out_positions, Tensor? out_importance, Tensor extents, Tensor offset, Tensor "
                 "inp_positions, Tensor inp_features, Tensor? inp_neighbors_importance_sum, Tensor "
                 "inp_neighbors_row_splits, Tensor neighbors_index, Tensor? neighbors_importance, "
                 "Tensor neighbors_row_splits, Tensor out_features_gradient, bool "
                 "align_corners=False, str coordinate_mapping='ball_to_cube_radial', bool "
                 "normalize=False, str interpolation='linear') -> (Tensor out_positions, Tensor "
                 "extents, Tensor offset, Tensor inp_positions)",
    .contract =
        "T: f32 | f64\n"
        "filters: T[D, H, W, Cin, Cout]\n"
        "out_positions: T[M, 3]\n"
        "extents: T[P, A] setting\n"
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
        "require (P == 1 or P == N) and (A == 1 or A == 3)\n"
        "-> out_positions: T[M, 3]\n"
        "-> extents: T[P, A]\n"
        "-> offset: T[3]\n"
        "-> inp_positions: T[N, 3]\n"
        "internal\n",
    .doc = "The gradients of continuous_conv_transpose with respect to its positions, extents and "
           "offset.\n"
           "\n" SEVERAL_GRADIENTS_DOC PAIRS_DOC TRANSPOSE_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each input "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops._internal.continuous_conv_transpose_backprop_geometry(\n"
           "...     filters, centre, None, extents, offset, *inputs, None, [0, 1], *pairs, [[1]]\n"
           "... ).out_positions.tolist()\n"
           "[[10.0, 0.0, 0.0]]\n",
    .run = continuous_conv_transpose_backprop_geometry,
    .names = continuous_conv_transpose_backprop_geometry_names,
    .choices = {mapping_choices, interpolation_choices},
};
