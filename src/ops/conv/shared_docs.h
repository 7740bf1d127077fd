/* The blocks of prose that the docs of several convolution ops share. */
#ifndef SHARED_DOCS_H
#define SHARED_DOCS_H

#define PAIRS_DOC                                                                                  \
    "@param inp_features One row for each input point.\n"                                          \
    "@param neighbors_index The input point of each pair.\n"                                       \
    "@param neighbors_importance A factor for each pair. None or shape [0] means all 1.\n"         \
    "@param neighbors_row_splits Output i has the pairs from splits[i] up to splits[i + 1].\n"
#define PAIR_DOC                                                                                   \
    PAIRS_DOC                                                                                      \
    "@param max_temp_mem_MB Has no effect; Open3D has it.\n"                                       \
    "@param allow_tf32 Has no effect; Open3D has it.\n"

#define PLAIN_SCALING_DOC                                                                          \
    "@param inp_importance A factor for each input point. None or shape [0] means all 1.\n"        \
    "@param normalize Divide each output by the sum of its neighbors_importance, unless that "     \
    "is 0.\n"

#define TRANSPOSE_SCALING_DOC                                                                      \
    "@param out_importance A factor for each output point. None or shape [0] means all 1.\n"       \
    "@param inp_neighbors_importance_sum For each input point, the sum of "                        \
    "neighbors_importance over its pairs. None or shape [0] if there is no "                       \
    "neighbors_importance.\n"                                                                      \
    "@param inp_neighbors_row_splits The row splits of the same pairs, grouped by input "          \
    "point.\n"                                                                                     \
    "@param normalize Divide each input by its inp_neighbors_importance_sum, or without "          \
    "importances by its number of pairs, unless that is 0.\n"

#define INVERSE_INDEX_DOC                                                                          \
    "@param inp_neighbors_index The same pairs, grouped by input point. Only its length is "       \
    "used.\n"

#define SPARSE_FILTER_DOC                                                                          \
    "@param filters A matrix for each kernel cell. The leading axes count as one, in C order.\n"   \
    "@param neighbors_kernel_index The kernel cell of each pair.\n"

#define LAYOUT_DOC                                                                                 \
    "@param outputs_first The filters have their output channels ahead of the kernel's axes, as "  \
    "spconv stores them.\n"

#define CONTINUOUS_FILTER_DOC                                                                      \
    "@param filters A matrix for each cell of a grid whose axes are z, y, x.\n"                    \
    "@param out_positions The x, y, z of each output point. Finite, if it has a pair.\n"           \
    "@param offset Added to the grid coordinates x, y, z, in cells. Ignored with "                 \
    "align_corners.\n"                                                                             \
    "@param inp_positions The x, y, z of each input point. Finite, if it has a pair.\n"            \
    "@param align_corners Put the centres of the outermost cells on the filter's boundary, "       \
    "rather than their outer faces.\n"                                                             \
    "@param coordinate_mapping How a ball is stretched to fill the grid. With 'identity' the "     \
    "filter is a box.\n"                                                                           \
    "@param interpolation How cells are blended. Beyond the outermost centres 'linear_border' "    \
    "fades to zero, and the others keep the edge cell.\n"

#define FILTER_GRADIENT_DOC                                                                        \
    "Pass the arguments and options of the forward call. The values of filters are not used.\n"    \
    "@param out_features_gradient The gradient of the convolution's result.\n"                     \
    "@return out Shaped like filters; zeros for a cell that no pair uses.\n"

#define INPUT_GRADIENT_DOC                                                                         \
    "Pass the arguments and options of the forward call. The values of inp_features are not "      \
    "used.\n"                                                                                      \
    "@param out_features_gradient The gradient of the convolution's result.\n"                     \
    "@return out Shaped like inp_features; zeros for a point that no pair uses.\n"

#define SEVERAL_GRADIENTS_DOC                                                                      \
    "Pass the arguments and options of the forward call. Each result is the gradient of the "      \
    "argument of its name, and is empty if that is absent.\n"                                      \
    "@param out_features_gradient The gradient of the convolution's result.\n"

#define SPARSE_EXAMPLE                                                                             \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> filters, features = [[[1.0]], [[10.0]]], [[2.0], [3.0]]\n"                                \
    ">>> pairs = [0, 1, 1], [0, 1, 0], None, [0, 2, 3]  # index, cell, importance, splits\n"

#define CONTINUOUS_EXAMPLE                                                                         \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> filters = [[[[[10.0]], [[20.0]]]]]  # two cells along x\n"                                \
    ">>> centre, extents, offset = [[0, 0, 0]], [[4]], [0, 0, 0]\n"                                \
    ">>> inputs = [[0.5, 0, 0]], [[2.0]]  # positions, features\n"                                 \
    ">>> pairs = [0], None, [0, 1]  # index, importance, splits\n"

#endif
