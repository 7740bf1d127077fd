/* The parts that the declarations of the twelve ops share. */
#ifndef DECLARATION_H
#define DECLARATION_H

#include <open3dlike/op.h>

enum family {
    SPARSE = 0,
    CONTINUOUS = 1,
    TRANSPOSED = 2,
    SPARSE_TRANSPOSE = SPARSE | TRANSPOSED,
    CONTINUOUS_TRANSPOSE = CONTINUOUS | TRANSPOSED,
};
enum pass { FORWARD, FILTER_GRADIENT, INPUT_GRADIENT };

int run_convolution(o3l_call *call, enum family family, enum pass pass);

/* Defines `name`_op from its arguments and the three texts. */
#define DEFINE_OP(name, family, pass, arguments, rules, text)                                      \
    static int name(o3l_call *call)                                                                \
    {                                                                                              \
        return run_convolution(call, family, pass);                                                \
    }                                                                                              \
    const o3l_op name##_op = {.signature = "open3dlike::" #name "(" arguments ") -> Tensor",       \
                              .contract = rules,                                                   \
                              .doc = text,                                                         \
                              .run = name}

#define UNUSED_OPTIONS "int max_temp_mem_MB=64, bool allow_tf32=False"

#define PAIR_RULES                                                                                 \
    "inp_features: T[N, Cin]\n"                                                                    \
    "neighbors_index: i32[E] in [0, N)\n"                                                          \
    "neighbors_importance: T[E] | absent\n"                                                        \
    "neighbors_row_splits: splits[M] of E\n"                                                       \
    "require N < 2147483648 and M < 2147483648\n"
#define PAIR_DOC                                                                                   \
    "@param inp_features One row for each input point.\n"                                          \
    "@param neighbors_index The input point of each pair.\n"                                       \
    "@param neighbors_importance A factor for each pair. None or shape [0] means all 1.\n"         \
    "@param neighbors_row_splits Output i has the pairs from splits[i] up to splits[i + 1].\n"     \
    "@param max_temp_mem_MB Has no effect; Open3D has it.\n"                                       \
    "@param allow_tf32 Has no effect; Open3D has it.\n"

#define PLAIN_RULES PAIR_RULES "inp_importance: T[N] | absent\n"
#define PLAIN_DOC                                                                                  \
    PAIR_DOC                                                                                       \
    "@param inp_importance A factor for each input point. None or shape [0] means all 1.\n"        \
    "@param normalize Divide each output by the sum of its neighbors_importance, unless that is "  \
    "0.\n"

#define TRANSPOSE_RULES                                                                            \
    PAIR_RULES                                                                                     \
    "out_importance: T[M] | absent\n"                                                              \
    "inp_neighbors_importance_sum: T[N] | absent\n"                                                \
    "inp_neighbors_row_splits: splits[N] of E\n"                                                   \
    "require E == 0 or given(neighbors_importance) or not given(inp_neighbors_importance_sum)\n"   \
    "require (E == 0 or not normalize or given(inp_neighbors_importance_sum) "                     \
    "or not given(neighbors_importance))\n"
#define TRANSPOSE_DOC                                                                              \
    PAIR_DOC                                                                                       \
    "@param out_importance A factor for each output point. None or shape [0] means all 1.\n"       \
    "@param inp_neighbors_importance_sum For each input point, the sum of neighbors_importance "   \
    "over its pairs. None or shape [0] if there is no neighbors_importance.\n"                     \
    "@param inp_neighbors_row_splits The row splits of the same pairs, grouped by input point.\n"  \
    "@param normalize Divide each input by its inp_neighbors_importance_sum, or without "          \
    "importances by its number of pairs, unless that is 0.\n"

#define INVERSE_INDEX_RULE "inp_neighbors_index: i32 | i64 [E]\n"
#define INVERSE_INDEX_DOC                                                                          \
    "@param inp_neighbors_index The same pairs, grouped by input point. Only its length is "       \
    "used.\n"

#define FORWARD_RULES(name)                                                                        \
    "-> out: T[M, Cout]\n"                                                                         \
    "gradient filters: " #name "_backprop_filter(out_features_gradient=grad(out))\n"               \
    "gradient inp_features: " #name "_backprop_input(out_features_gradient=grad(out))\n"
#define FORWARD_DOC "@return out One row for each output point; zeros if it has no pairs.\n"

#define GRADIENT_ARGUMENT "Tensor out_features_gradient, "
#define GRADIENT_RULE "out_features_gradient: T[M, Cout]\n"
#define GRADIENT_DOC "@param out_features_gradient The gradient of the convolution's result.\n"

#define FILTER_GRADIENT_DOC(name)                                                                  \
    "The gradient of " #name " with respect to its filters.\n"                                     \
    "\n"                                                                                           \
    "Pass the arguments and options of the forward call. The values of filters are not "           \
    "used.\n" GRADIENT_DOC                                                                         \
    "@return out Shaped like filters; zeros for a cell that no pair uses.\n"

#define INPUT_GRADIENT_RULES GRADIENT_RULE "-> out: T[N, Cin]\n"
#define INPUT_GRADIENT_DOC(name)                                                                   \
    "The gradient of " #name " with respect to its inp_features.\n"                                \
    "\n"                                                                                           \
    "Pass the arguments and options of the forward call. The values of inp_features are not "      \
    "used.\n" GRADIENT_DOC                                                                         \
    "@return out Shaped like inp_features; zeros for a point that no pair uses.\n"

#endif
