/* segment_reduce and scatter_reduce by torch_scatter's rules, for its stand-in. */
#include "reduce_ops.h"

static int lenient_segment_reduce(o3l_call *call)
{
    return run_segment_reduce(call, true);
}

static int lenient_scatter_reduce(o3l_call *call)
{
    return run_scatter_reduce(call, true);
}

#define LENIENT_DOC                                                                                \
    "Integer sums wrap round. NaN never wins, nor does the infinity that loses to every number. "  \
    "Where nothing wins, the result is 0 and arg is the number of rows.\n"

const o3l_op lenient_segment_reduce_op = {
    .signature = "open3dlike::lenient_segment_reduce(Tensor values, Tensor row_splits, str "
                 "reduce='sum') -> (Tensor values, Tensor arg)",
    .contract = "T: i32 | i64 | f32 | f64\n"
                "values: T[V, ...]\n"
                "row_splits: splits[R] of V\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "-> values: T[R, ...]\n"
                "-> arg: i64[R, ...] if reduce == 'min' or reduce == 'max' else [0]\n"
                "gradient values: lenient_segment_reduce_grad(values_gradient=grad(values), "
                "arg=arg, num_values=V)\n"
                "reduces values\n"
                "internal\n",
    .doc = "segment_reduce by torch_scatter's rules.\n"
           "\n" LENIENT_DOC REDUCE_PARAMETERS
           "@param row_splits Segment i runs from splits[i] up to splits[i + 1].\n"
           "@return arg For min and max, the lowest row that holds the result. Otherwise empty.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.lenient_segment_reduce([float('nan'), -2.0], [0, 2, 2], 'max').arg\n"
           "array([1, 2])\n",
    .run = lenient_segment_reduce,
    .names = segment_reduce_names,
    .choices = {reducer_choices},
};

const o3l_op lenient_scatter_reduce_op = {
    .signature = "open3dlike::lenient_scatter_reduce(Tensor values, Tensor index, int size, str "
                 "reduce='sum') -> (Tensor values, Tensor arg)",
    .contract =
        "T: i32 | i64 | f32 | f64\n"
        "values: T[V, ...]\n"
        "index: i32 | i64 [V] in [0, size)\n"
        "size: in [0, 2147483648)\n"
        "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
        "promote values: bool | u8 | i8 | u16 | i16 | i32 -> i64 if reduce == 'sum'\n"
        "require V < 2147483648\n"
        "-> values: T[size, ...]\n"
        "-> arg: i64[size, ...] if reduce == 'min' or reduce == 'max' else [0]\n"
        "gradient values: lenient_scatter_reduce_grad(values_gradient=grad(values), arg=arg)\n"
        "reduces values\n"
        "internal\n",
    .doc =
        "scatter_reduce by torch_scatter's rules.\n"
        "\n" LENIENT_DOC REDUCE_PARAMETERS "@param index The segment of each row, in any order.\n"
        "@param size How many segments there are.\n"
        "@return arg For min and max, the lowest row that holds the result. Otherwise empty.\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> ops._internal.lenient_scatter_reduce([1.0, 5.0, 2.0], [0, 0, 2], 3, 'max').arg\n"
        "array([1, 3, 2])\n",
    .run = lenient_scatter_reduce,
    .names = scatter_reduce_names,
    .choices = {reducer_choices},
};

const o3l_op lenient_segment_reduce_grad_op = {
    .signature = "open3dlike::lenient_segment_reduce_grad(Tensor values_gradient, Tensor "
                 "row_splits, Tensor? arg, int num_values, str reduce='sum') -> Tensor",
    .contract = "T: f32 | f64\n"
                "values_gradient: T[R, ...]\n"
                "row_splits: splits[R] of num_values\n"
                "arg: i64[R, ...] | absent\n"
                "num_values: >= 0\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require given(arg) or R == 0 or reduce == 'sum' or reduce == 'mean'\n"
                "-> out: T[num_values, ...]\n"
                "internal\n",
    .doc =
        "The gradient of lenient_segment_reduce.\n" GRADIENT_PARAMETERS
        "@param row_splits As they were given to the op.\n"
        "@param num_values How many rows the values have.\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> ops._internal.lenient_segment_reduce_grad([3.0, 1.0], [0, 2, 2], [1, 2], 2, 'max')\n"
        "array([0., 3.])\n",
    .run = segment_reduce_grad,
    .names = segment_reduce_grad_names,
    .choices = {reducer_choices},
};

const o3l_op lenient_scatter_reduce_grad_op = {
    .signature = "open3dlike::lenient_scatter_reduce_grad(Tensor values_gradient, Tensor index, "
                 "Tensor? arg, str reduce='sum') -> Tensor",
    .contract = "T: f32 | f64\n"
                "values_gradient: T[R, ...]\n"
                "index: i32 | i64 [V] in [0, R)\n"
                "arg: i64[R, ...] | absent\n"
                "reduce: 'sum' | 'mean' | 'min' | 'max'\n"
                "require given(arg) or R == 0 or reduce == 'sum' or reduce == 'mean'\n"
                "require V < 2147483648 and R < 2147483648\n"
                "-> out: T[V, ...]\n"
                "internal\n",
    .doc = "The gradient of lenient_scatter_reduce.\n" GRADIENT_PARAMETERS
           "@param index As it was given to the op.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.lenient_scatter_reduce_grad([3.0, 1.0], [0, 0], [1, 2], 'max')\n"
           "array([0., 3.])\n",
    .run = scatter_reduce_grad,
    .names = scatter_reduce_grad_names,
    .choices = {reducer_choices},
};
