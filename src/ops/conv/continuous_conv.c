/* The continuous convolution, its transpose, and the gradients of both. */
#include "declaration.h"

#define INPUTS "Tensor extents, Tensor offset, Tensor inp_positions, Tensor inp_features, "
#define PAIRS "Tensor neighbors_index, Tensor? neighbors_importance, Tensor neighbors_row_splits, "
#define PLAIN_ARRAYS                                                                               \
    "Tensor filters, Tensor out_positions, " INPUTS "Tensor? inp_importance, " PAIRS
#define TRANSPOSE_ARRAYS(inverse_index)                                                            \
    "Tensor filters, Tensor out_positions, Tensor? out_importance, " INPUTS inverse_index          \
    "Tensor? inp_neighbors_importance_sum, Tensor inp_neighbors_row_splits, " PAIRS
#define OPTIONS                                                                                    \
    "bool align_corners=False, str coordinate_mapping='ball_to_cube_radial', "                     \
    "bool normalize=False, str interpolation='linear', " UNUSED_OPTIONS

/* Cell numbers are worked out in T, which counts exactly up to 2^24. */
#define RULES(centres)                                                                             \
    "T: f32 | f64\n"                                                                               \
    "filters: T[D, H, W, Cin, Cout]\n"                                                             \
    "out_positions: T[M, 3]\n"                                                                     \
    "extents: T[1, 1] | [1, 3] | [" #centres ", 1] | [" #centres ", 3] setting\n"                  \
    "offset: T[3] setting\n"                                                                       \
    "inp_positions: T[N, 3]\n"                                                                     \
    "coordinate_mapping: 'ball_to_cube_radial' | 'ball_to_cube_volume_preserving' | 'identity'\n"  \
    "interpolation: 'linear' | 'linear_border' | 'nearest_neighbor'\n"                             \
    "require D * H * W > 0\n"                                                                      \
    "require D * H * W <= 16777216\n"
#define FILTER_GRADIENT_RULES GRADIENT_RULE "-> out: T[D, H, W, Cin, Cout]\n"

#define DOC(centre)                                                                                \
    "@param filters A matrix for each cell of a grid whose axes are z, y, x.\n"                    \
    "@param out_positions The x, y, z of each output point. Finite, if it has a pair.\n"           \
    "@param extents The full width of the filter: for all points or for each " #centre " point, "  \
    "and for all axes or for x, y, z. Finite and not zero, if a pair uses it.\n"                   \
    "@param offset Added to the grid coordinates x, y, z, in cells. Ignored with align_corners.\n" \
    "@param inp_positions The x, y, z of each input point. Finite, if it has a pair.\n"            \
    "@param align_corners Put the centres of the outermost cells on the filter's boundary, "       \
    "rather than their outer faces.\n"                                                             \
    "@param coordinate_mapping How a ball is stretched to fill the grid. With 'identity' the "     \
    "filter is a box.\n"                                                                           \
    "@param interpolation How cells are blended. Beyond the outermost centres 'linear_border' "    \
    "fades to zero, and the others keep the edge cell.\n"                                          \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> filters = [[[[[10.0]], [[20.0]]]]]  # two cells along x\n"                                \
    ">>> centre, extents, offset = [[0, 0, 0]], [[4]], [0, 0, 0]\n"                                \
    ">>> inputs = [[0.5, 0, 0]], [[2.0]]  # positions, features\n"                                 \
    ">>> pairs = [0], None, [0, 1]  # index, importance, splits\n"

DEFINE_OP(continuous_conv, CONTINUOUS, FORWARD, PLAIN_ARRAYS OPTIONS,
          RULES(M) PLAIN_RULES FORWARD_RULES(continuous_conv),
          "Convolve features at any positions with a filter that is interpolated between cells.\n"
          "\n"
          "Each pair adds its input's features, times the filter's value at the input's position "
          "less the output's, to its output. Only the list decides which pairs exist.\n" FORWARD_DOC
              PLAIN_DOC DOC(output) ">>> ops.continuous_conv(filters, centre, extents, offset, "
                                    "*inputs, None, *pairs)\n"
                                    "array([[35.]])\n");

DEFINE_OP(
    continuous_conv_backprop_filter, CONTINUOUS, FILTER_GRADIENT,
    PLAIN_ARRAYS GRADIENT_ARGUMENT OPTIONS, RULES(M) PLAIN_RULES FILTER_GRADIENT_RULES,
    FILTER_GRADIENT_DOC(continuous_conv) PLAIN_DOC DOC(
        output) ">>> ops.continuous_conv_backprop_filter(\n"
                "...     filters, centre, extents, offset, *inputs, None, *pairs, [[1]]).ravel()\n"
                "array([0.5, 1.5])\n");

DEFINE_OP(continuous_conv_backprop_input, CONTINUOUS, INPUT_GRADIENT,
          PLAIN_ARRAYS GRADIENT_ARGUMENT OPTIONS, RULES(M) PLAIN_RULES INPUT_GRADIENT_RULES,
          INPUT_GRADIENT_DOC(continuous_conv) PLAIN_DOC DOC(
              output) ">>> ops.continuous_conv_backprop_input(\n"
                      "...     filters, centre, extents, offset, *inputs, None, *pairs, [[1]])\n"
                      "array([[17.5]])\n");

DEFINE_OP(continuous_conv_transpose, CONTINUOUS_TRANSPOSE, FORWARD,
          TRANSPOSE_ARRAYS("Tensor inp_neighbors_index, ") OPTIONS,
          RULES(N) TRANSPOSE_RULES INVERSE_INDEX_RULE FORWARD_RULES(continuous_conv_transpose),
          "The transpose of continuous_conv, whose filter sits on each input point.\n"
          "\n"
          "Each pair adds its input's features, times the filter's value at the output's position "
          "less the input's, to its output. For an adjoint, swap the last two axes of "
          "filters.\n" FORWARD_DOC TRANSPOSE_DOC INVERSE_INDEX_DOC DOC(
              input) ">>> by_input = [0], None, [0, 1]\n"
                     ">>> ops.continuous_conv_transpose(\n"
                     "...     filters, centre, None, extents, offset, *inputs, *by_input, *pairs)\n"
                     "array([[25.]])\n");

DEFINE_OP(continuous_conv_transpose_backprop_filter, CONTINUOUS_TRANSPOSE, FILTER_GRADIENT,
          TRANSPOSE_ARRAYS("") GRADIENT_ARGUMENT OPTIONS,
          RULES(N) TRANSPOSE_RULES FILTER_GRADIENT_RULES,
          FILTER_GRADIENT_DOC(continuous_conv_transpose)
              TRANSPOSE_DOC DOC(input) ">>> ops.continuous_conv_transpose_backprop_filter(\n"
                                       "...     filters, centre, None, extents, offset, *inputs, "
                                       "None, [0, 1], *pairs, [[1]]\n"
                                       "... ).ravel()\n"
                                       "array([1.5, 0.5])\n");

DEFINE_OP(continuous_conv_transpose_backprop_input, CONTINUOUS_TRANSPOSE, INPUT_GRADIENT,
          TRANSPOSE_ARRAYS("Tensor inp_neighbors_index, ") GRADIENT_ARGUMENT OPTIONS,
          RULES(N) TRANSPOSE_RULES INVERSE_INDEX_RULE INPUT_GRADIENT_RULES,
          INPUT_GRADIENT_DOC(continuous_conv_transpose) TRANSPOSE_DOC INVERSE_INDEX_DOC
              DOC(input) ">>> by_input = [0], None, [0, 1]\n"
                         ">>> ops.continuous_conv_transpose_backprop_input(\n"
                         "...     filters, centre, None, extents, offset, *inputs, *by_input, "
                         "*pairs, [[1]])\n"
                         "array([[12.5]])\n");
