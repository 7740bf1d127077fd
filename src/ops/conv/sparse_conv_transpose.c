/* The transposed sparse convolution and the gradients of its filters and features. */
#include "passes.h"
#include "shared_docs.h"

O3L_NAMES(sparse_conv_transpose,
          (filters, out_importance, inp_features, inp_neighbors_index, inp_neighbors_importance_sum,
           inp_neighbors_row_splits, neighbors_index, neighbors_kernel_index, neighbors_importance,
           neighbors_row_splits, normalize, max_temp_mem_MB, allow_tf32),
          (out));

static int sparse_conv_transpose(o3l_call *call)
{
    struct sparse_conv_transpose_args args = sparse_conv_transpose_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                .kernel_index = args.neighbors_kernel_index->array};
    return run_forward(call, &operands, O3L_RESULT(sparse_conv_transpose, out));
}

const o3l_op sparse_conv_transpose_op = {
    .signature =
        "open3dlike::sparse_conv_transpose(Tensor filters, Tensor? out_importance, Tensor "
        "inp_features, Tensor inp_neighbors_index, Tensor? inp_neighbors_importance_sum, "
        "Tensor inp_neighbors_row_splits, Tensor neighbors_index, Tensor "
        "neighbors_kernel_index, Tensor? neighbors_importance, Tensor neighbors_row_splits, "
        "bool normalize=False, int max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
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
                "sparse_conv_transpose_backprop_filter(out_features_gradient=grad(out))\n"
                "gradient inp_features: "
                "sparse_conv_transpose_backprop_input(out_features_gradient=grad(out))\n"
                "gradient neighbors_importance, out_importance, inp_neighbors_importance_sum: "
                "sparse_conv_transpose_backprop_importance(out_features_gradient=grad(out))\n",
    .doc = "The transpose of sparse_conv, which spreads each input over its outputs.\n"
           "\n"
           "The sum is that of sparse_conv, with no mirroring of the kernel. It differs in "
           "which side has an importance, and which is normalised.\n"
           "@see sparse_conv, invert_neighbors_list\n"
           "@return out One row for each output point; zeros if it has no pairs.\n" PAIR_DOC
               TRANSPOSE_SCALING_DOC INVERSE_INDEX_DOC SPARSE_FILTER_DOC SPARSE_EXAMPLE
           ">>> by_input = [0, 0, 1], None, [0, 1, 3]\n"
           ">>> ops.sparse_conv_transpose(\n"
           "...     filters, None, features, *by_input, *pairs, normalize=True).tolist()\n"
           "[[17.0], [1.5]]\n",
    .run = sparse_conv_transpose,
    .names = sparse_conv_transpose_names,
};

O3L_NAMES(sparse_conv_transpose_backprop_filter,
          (filters, out_importance, inp_features, inp_neighbors_importance_sum,
           inp_neighbors_row_splits, neighbors_index, neighbors_kernel_index, neighbors_importance,
           neighbors_row_splits, out_features_gradient, normalize, max_temp_mem_MB, allow_tf32),
          (out));

static int sparse_conv_transpose_backprop_filter(o3l_call *call)
{
    struct sparse_conv_transpose_backprop_filter_args args =
        sparse_conv_transpose_backprop_filter_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    return run_filter_gradient(call, &operands,
                               O3L_RESULT(sparse_conv_transpose_backprop_filter, out));
}

const o3l_op sparse_conv_transpose_backprop_filter_op = {
    .signature =
        "open3dlike::sparse_conv_transpose_backprop_filter(Tensor filters, Tensor? "
        "out_importance, Tensor inp_features, Tensor? inp_neighbors_importance_sum, Tensor "
        "inp_neighbors_row_splits, Tensor neighbors_index, Tensor neighbors_kernel_index, "
        "Tensor? neighbors_importance, Tensor neighbors_row_splits, Tensor "
        "out_features_gradient, bool normalize=False, int max_temp_mem_MB=64, bool "
        "allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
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
                "-> out: T[First, ...Rest, Cin, Cout]\n",
    .doc = "The gradient of sparse_conv_transpose with respect to its filters.\n"
           "\n" FILTER_GRADIENT_DOC PAIR_DOC TRANSPOSE_SCALING_DOC SPARSE_FILTER_DOC SPARSE_EXAMPLE
           ">>> ops.sparse_conv_transpose_backprop_filter(\n"
           "...     filters, None, features, None, [0, 1, 3], *pairs, [[1], [1]]).tolist()\n"
           "[[[5.0]], [[3.0]]]\n",
    .run = sparse_conv_transpose_backprop_filter,
    .names = sparse_conv_transpose_backprop_filter_names,
};

O3L_NAMES(sparse_conv_transpose_backprop_input,
          (filters, out_importance, inp_features, inp_neighbors_index, inp_neighbors_importance_sum,
           inp_neighbors_row_splits, neighbors_index, neighbors_kernel_index, neighbors_importance,
           neighbors_row_splits, out_features_gradient, normalize, max_temp_mem_MB, allow_tf32),
          (out));

static int sparse_conv_transpose_backprop_input(o3l_call *call)
{
    struct sparse_conv_transpose_backprop_input_args args =
        sparse_conv_transpose_backprop_input_args(call);
    struct operands operands = {PAIR_OPERANDS(args), TRANSPOSE_OPERANDS(args),
                                .kernel_index = args.neighbors_kernel_index->array,
                                .out_gradient = args.out_features_gradient->array};
    return run_input_gradient(call, &operands,
                              O3L_RESULT(sparse_conv_transpose_backprop_input, out));
}

const o3l_op sparse_conv_transpose_backprop_input_op = {
    .signature =
        "open3dlike::sparse_conv_transpose_backprop_input(Tensor filters, Tensor? "
        "out_importance, Tensor inp_features, Tensor inp_neighbors_index, Tensor? "
        "inp_neighbors_importance_sum, Tensor inp_neighbors_row_splits, Tensor "
        "neighbors_index, Tensor neighbors_kernel_index, Tensor? neighbors_importance, Tensor "
        "neighbors_row_splits, Tensor out_features_gradient, bool normalize=False, int "
        "max_temp_mem_MB=64, bool allow_tf32=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "filters: T[First, ...Rest, Cin, Cout]\n"
                "neighbors_kernel_index: u8 | i32 [E] in [0, First * Rest)\n"
                "require First * Rest < 2147483648\n"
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
    .doc = "The gradient of sparse_conv_transpose with respect to its inp_features.\n"
           "\n" INPUT_GRADIENT_DOC PAIR_DOC TRANSPOSE_SCALING_DOC INVERSE_INDEX_DOC
               SPARSE_FILTER_DOC SPARSE_EXAMPLE ">>> by_input = [0, 0, 1], None, [0, 1, 3]\n"
           ">>> ops.sparse_conv_transpose_backprop_input(\n"
           "...     filters, None, features, *by_input, *pairs, [[1], [1]]).tolist()\n"
           "[[1.0], [11.0]]\n",
    .run = sparse_conv_transpose_backprop_input,
    .names = sparse_conv_transpose_backprop_input_names,
};
