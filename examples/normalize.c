/* An op in two dtypes, with a gradient and an error of its own. Build it like scale.c. */
#include <math.h>
#include <open3dlike/op.h>

static double get(const o3l_array *array, int64_t i)
{
    return array->dtype == O3L_F32 ? ((float *)array->data)[i] : ((double *)array->data)[i];
}

static void set(o3l_array *array, int64_t i, double value)
{
    if (array->dtype == O3L_F32)
        ((float *)array->data)[i] = (float)value;
    else
        ((double *)array->data)[i] = value;
}

static double dot(const o3l_array *a, const o3l_array *b, int64_t row)
{
    double sum = 0;
    for (int64_t i = 3 * row; i < 3 * row + 3; i++)
        sum += get(a, i) * get(b, i);
    return sum;
}

O3L_NAMES(normalize, (x), (y));

static int normalize(o3l_call *call)
{
    const o3l_array *x = normalize_args(call).x->array;
    o3l_array *y = o3l_output(call, O3L_RESULT(normalize, y), x->dtype, 2, x->shape);
    if (!y)
        return O3L_FAILED;
    for (int64_t row = 0; row < x->shape[0]; row++) {
        double length = sqrt(dot(x, x, row));
        if (length == 0)
            return o3l_fail(call, O3L_BAD_VALUE, "x[%lld] has no direction", (long long)row);
        for (int64_t i = 3 * row; i < 3 * row + 3; i++)
            set(y, i, get(x, i) / length);
    }
    return O3L_OK;
}

O3L_NAMES(normalize_grad, (x, grad_y), (grad_x));

static int normalize_grad(o3l_call *call)
{
    struct normalize_grad_args args = normalize_grad_args(call);
    const o3l_array *x = args.x->array, *grad_y = args.grad_y->array;
    o3l_array *grad_x = o3l_output(call, O3L_RESULT(normalize_grad, grad_x), x->dtype, 2, x->shape);
    if (!grad_x)
        return O3L_FAILED;
    for (int64_t row = 0; row < x->shape[0]; row++) {
        double squared = dot(x, x, row), along = dot(x, grad_y, row) / squared;
        for (int64_t i = 3 * row; i < 3 * row + 3; i++)
            set(grad_x, i, (get(grad_y, i) - along * get(x, i)) / sqrt(squared));
    }
    return O3L_OK;
}

static const o3l_op normalize_op = {
    .signature = "demo::normalize(Tensor x) -> Tensor y",
    .contract = "T: f32 | f64; x: T[N, 3] finite; -> y: T[N, 3]\n"
                "gradient x: normalize_grad(grad_y=grad(y))",
    .doc = "Scale each row to length 1.",
    .run = normalize,
    .names = normalize_names,
};

static const o3l_op normalize_grad_op = {
    .signature = "demo::normalize_grad(Tensor x, Tensor grad_y) -> Tensor grad_x",
    .contract = "T: f32 | f64; x: T[N, 3]; grad_y: T[N, 3]; -> grad_x: T[N, 3]; internal",
    .run = normalize_grad,
    .names = normalize_grad_names,
};

O3L_LIBRARY(&normalize_op, &normalize_grad_op)
