/* The continuous convolution and the gradients of its filters and features. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(continuous_conv,
          (filters, out_positions, extents, offset, inp_positions, inp_features, inp_importance,
           neighbors_index, neighbors_importance, neighbors_row_splits, align_corners,
           coordinate_mapping, normalize, interpolation, max_temp_mem_MB, allow_tf32),
          (out));

static int continuous_conv(o3l_call *call)
{
    struct continuous_conv_args args = continuous_conv_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                GEOMETRY_OPERANDS(args)};
    return run_forward(call, &operands, O3L_RESULT(continuous_conv, out));
}

const o3l_op continuous_conv_op = {
    .signature =
        "open3dlike::continuous_conv(Tensor filters, Tensor out_positions, Tensor extents, "
        "Tensor offset, Tensor inp_positions, Tensor inp_features, Tensor? inp_importance, "
        "Tensor neighbors_index, Tensor? neighbors_importance, Tensor neighbors_row_splits, "
        "bool align_corners=False, str coordinate_mapping='ball_to_cube_radial', bool "
        "normalize=False, str interpolation='linear', int max_temp_mem_MB=64, bool "
        "allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[D, H, W, Cin, Cout]\n"
                "out_positions: T[M, 3]\n"
                "extents: T[1, 1] | [1, 3] | [M, 1] | [M, 3] setting\n"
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
                "inp_importance: T[N] | absent\n"
                "-> out: T[M, Cout]\n"
                "linear filters, inp_features\n"
                "gradient filters: "
                "continuous_conv_backprop_filter(out_features_gradient=grad(out))\n"
                "gradient inp_features: "
                "continuous_conv_backprop_input(out_features_gradient=grad(out))\n"
                "gradient neighbors_importance, inp_importance: "
                "continuous_conv_backprop_importance(out_features_gradient=grad(out))\n"
                "gradient out_positions, extents, offset, inp_positions: "
                "continuous_conv_backprop_geometry(out_features_gradient=grad(out))\n",
    .doc = "Convolve features at any positions with a filter that is interpolated between "
           "cells.\n"
           "\n"
           "Each pair adds its input's features, times the filter's value at the input's "
           "position less the output's, to its output. Only the list decides which pairs exist.\n"
           "@see fixed_radius_search, continuous_conv_transpose, sparse_conv\n"
           "@return out One row for each output point; zeros if it has no "
           "pairs.\n" PAIR_DOC PLAIN_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each output "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops.continuous_conv(filters, centre, extents, offset, *inputs, None, *pairs)\n"
           "array([[35.]])\n",
    .run = continuous_conv,
    .names = continuous_conv_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_backprop_filter,
          (filters, out_positions, extents, offset, inp_positions, inp_features, inp_importance,
           neighbors_index, neighbors_importance, neighbors_row_splits, out_features_gradient,
           align_corners, coordinate_mapping, normalize, interpolation, max_temp_mem_MB,
           allow_tf32),
          (out));

static int continuous_conv_backprop_filter(o3l_call *call)
{
    struct continuous_conv_backprop_filter_args args = continuous_conv_backprop_filter_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    return run_filter_gradient(call, &operands, O3L_RESULT(continuous_conv_backprop_filter, out));
}

const o3l_op continuous_conv_backprop_filter_op = {
    .signature =
        "open3dlike::continuous_conv_backprop_filter(Tensor filters, Tensor out_positions, "
        "Tensor extents, Tensor offset, Tensor inp_positions, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor? neighbors_importance, Tensor "
        "neighbors_row_splits, Tensor out_features_gradient, bool align_corners=False, str "
        "coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear', int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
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
                "require N < 2147483648 and M < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[D, H, W, Cin, Cout]\n",
    .doc = "The gradient of continuous_conv with respect to its filters.\n"
           "\n" FILTER_GRADIENT_DOC PAIR_DOC PLAIN_SCALING_DOC
           "@param extents The full width of the filter: for all points or for each output "
           "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
           "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE
           ">>> ops.continuous_conv_backprop_filter(\n"
           "...     filters, centre, extents, offset, *inputs, None, *pairs, [[1]]).ravel()\n"
           "array([0.5, 1.5])\n",
    .run = continuous_conv_backprop_filter,
    .names = continuous_conv_backprop_filter_names,
    .choices = {mapping_choices, interpolation_choices},
};

O3L_NAMES(continuous_conv_backprop_input,
          (filters, out_positions, extents, offset, inp_positions, inp_features, inp_importance,
           neighbors_index, neighbors_importance, neighbors_row_splits, out_features_gradient,
           align_corners, coordinate_mapping, normalize, interpolation, max_temp_mem_MB,
           allow_tf32),
          (out));

static int continuous_conv_backprop_input(o3l_call *call)
{
    struct continuous_conv_backprop_input_args args = continuous_conv_backprop_input_args(call);
    struct operands operands = {PAIR_OPERANDS(args), .point_importance = args.inp_importance->array,
                                GEOMETRY_OPERANDS(args),
                                .out_gradient = args.out_features_gradient->array};
    return run_input_gradient(call, &operands, O3L_RESULT(continuous_conv_backprop_input, out));
}

const o3l_op continuous_conv_backprop_input_op = {
    .signature =
        "open3dlike::continuous_conv_backprop_input(Tensor filters, Tensor out_positions, "
        "Tensor extents, Tensor offset, Tensor inp_positions, Tensor inp_features, Tensor? "
        "inp_importance, Tensor neighbors_index, Tensor? neighbors_importance, Tensor "
        "neighbors_row_splits, Tensor out_features_gradient, bool align_corners=False, str "
        "coordinate_mapping='ball_to_cube_radial', bool normalize=False, str "
        "interpolation='linear', int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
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
                "require N < 2147483648 and M < 2147483648\n"
                "inp_importance: T[N] | absent\n"
                "out_features_gradient: T[M, Cout]\n"
                "-> out: T[N, Cin]\n",
    .doc =
        "The gradient of continuous_conv with respect to its inp_features.\n"
        "\n" INPUT_GRADIENT_DOC PAIR_DOC PLAIN_SCALING_DOC
        "@param extents The full width of the filter: for all points or for each output "
        "point, and for all axes or for x, y, z. Finite and not zero, if a pair uses "
        "it.\n" CONTINUOUS_FILTER_DOC CONTINUOUS_EXAMPLE ">>> ops.continuous_conv_backprop_input(\n"
        "...     filters, centre, extents, offset, *inputs, None, *pairs, [[1]])\n"
        "array([[17.5]])\n",
    .run = continuous_conv_backprop_input,
    .names = continuous_conv_backprop_input_names,
    .choices = {mapping_choices, interpolation_choices},
};
