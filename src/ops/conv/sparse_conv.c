/* The sparse convolution, its transpose, and the gradients of both. */
#include "declaration.h"

#define PAIRS                                                                                      \
    "Tensor neighbors_index, Tensor neighbors_kernel_index, Tensor? neighbors_importance, "        \
    "Tensor neighbors_row_splits, "
#define PLAIN_ARRAYS "Tensor filters, Tensor inp_features, Tensor? inp_importance, " PAIRS
#define TRANSPOSE_ARRAYS(inverse_index)                                                            \
    "Tensor filters, Tensor? out_importance, Tensor inp_features, " inverse_index                  \
    "Tensor? inp_neighbors_importance_sum, Tensor inp_neighbors_row_splits, " PAIRS
#define OPTIONS "bool normalize=False, " UNUSED_OPTIONS

#define RULES                                                                                      \
    "T: f32 | f64\n"                                                                               \
    "filters: T[First, ...Rest, Cin, Cout]\n"                                                      \
    "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"                                  \
    "require First * Rest < 2147483648\n"
#define FILTER_GRADIENT_RULES GRADIENT_RULE "-> out: T[First, ...Rest, Cin, Cout]\n"

#define DOC                                                                                        \
    "@param filters A matrix for each kernel cell. The leading axes count as one, in C order.\n"   \
    "@param neighbors_kernel_index The kernel cell of each pair.\n"                                \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> filters, features = [[[1.0]], [[10.0]]], [[2.0], [3.0]]\n"                                \
    ">>> pairs = [0, 1, 1], [0, 1, 0], None, [0, 2, 3]  # index, cell, importance, splits\n"

DEFINE_OP(sparse_conv, SPARSE, FORWARD, PLAIN_ARRAYS OPTIONS,
          RULES PLAIN_RULES FORWARD_RULES(sparse_conv),
          "Convolve features over a list of pairs that each name a kernel cell.\n"
          "\n"
          "Each pair adds its input's features, times the matrix of its cell, to its "
          "output.\n" FORWARD_DOC PLAIN_DOC DOC
          ">>> ops.sparse_conv(filters, features, None, *pairs).tolist()\n"
          "[[32.0], [3.0]]\n");

DEFINE_OP(
    sparse_conv_backprop_filter, SPARSE, FILTER_GRADIENT, PLAIN_ARRAYS GRADIENT_ARGUMENT OPTIONS,
    RULES PLAIN_RULES FILTER_GRADIENT_RULES,
    FILTER_GRADIENT_DOC(sparse_conv) PLAIN_DOC DOC
    ">>> ops.sparse_conv_backprop_filter(filters, features, None, *pairs, [[1], [1]]).tolist()\n"
    "[[[5.0]], [[3.0]]]\n");

DEFINE_OP(
    sparse_conv_backprop_input, SPARSE, INPUT_GRADIENT, PLAIN_ARRAYS GRADIENT_ARGUMENT OPTIONS,
    RULES PLAIN_RULES INPUT_GRADIENT_RULES,
    INPUT_GRADIENT_DOC(sparse_conv) PLAIN_DOC DOC
    ">>> ops.sparse_conv_backprop_input(filters, features, None, *pairs, [[1], [1]]).tolist()\n"
    "[[1.0], [11.0]]\n");

DEFINE_OP(sparse_conv_transpose, SPARSE_TRANSPOSE, FORWARD,
          TRANSPOSE_ARRAYS("Tensor inp_neighbors_index, ") OPTIONS,
          RULES TRANSPOSE_RULES INVERSE_INDEX_RULE FORWARD_RULES(sparse_conv_transpose),
          "The transpose of sparse_conv, which spreads each input over its outputs.\n"
          "\n"
          "The sum is that of sparse_conv, with no mirroring of the kernel. It differs in which "
          "side has an importance, and which is normalised.\n" FORWARD_DOC TRANSPOSE_DOC
              INVERSE_INDEX_DOC DOC ">>> by_input = [0, 0, 1], None, [0, 1, 3]\n"
          ">>> ops.sparse_conv_transpose(\n"
          "...     filters, None, features, *by_input, *pairs, normalize=True).tolist()\n"
          "[[17.0], [1.5]]\n");

DEFINE_OP(sparse_conv_transpose_backprop_filter, SPARSE_TRANSPOSE, FILTER_GRADIENT,
          TRANSPOSE_ARRAYS("") GRADIENT_ARGUMENT OPTIONS,
          RULES TRANSPOSE_RULES FILTER_GRADIENT_RULES,
          FILTER_GRADIENT_DOC(sparse_conv_transpose) TRANSPOSE_DOC DOC
          ">>> ops.sparse_conv_transpose_backprop_filter(\n"
          "...     filters, None, features, None, [0, 1, 3], *pairs, [[1], [1]]).tolist()\n"
          "[[[5.0]], [[3.0]]]\n");

DEFINE_OP(sparse_conv_transpose_backprop_input, SPARSE_TRANSPOSE, INPUT_GRADIENT,
          TRANSPOSE_ARRAYS("Tensor inp_neighbors_index, ") GRADIENT_ARGUMENT OPTIONS,
          RULES TRANSPOSE_RULES INVERSE_INDEX_RULE INPUT_GRADIENT_RULES,
          INPUT_GRADIENT_DOC(sparse_conv_transpose) TRANSPOSE_DOC INVERSE_INDEX_DOC DOC
          ">>> by_input = [0, 0, 1], None, [0, 1, 3]\n"
          ">>> ops.sparse_conv_transpose_backprop_input(\n"
          "...     filters, None, features, *by_input, *pairs, [[1], [1]]).tolist()\n"
          "[[1.0], [11.0]]\n");
