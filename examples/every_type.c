/* An op library that takes and returns every type of the schema language. Build it like scale.c. */
#include <open3dlike/op.h>
#include <stdlib.h>
#include <string.h>

static int emit_int(o3l_call *call, int32_t result, int64_t number)
{
    return o3l_emit(call, result, &(o3l_value){.kind = O3L_KIND_INT, .integer = number});
}

static int emit_float(o3l_call *call, int32_t result, double number)
{
    return o3l_emit(call, result, &(o3l_value){.kind = O3L_KIND_FLOAT, .real = number});
}

/* A choice of strings, an optional array and result, keyword-only arguments, a Python keyword. */
static int shrinkage(o3l_call *call)
{
    enum { X, LAMBDA, MODE, WEIGHTS, RETURN_MASK };
    enum { SOFT, HARD };
    const o3l_array *x = call->args[X]->array, *weights = call->args[WEIGHTS]->array;
    o3l_array *y = o3l_output_1d(call, 0, O3L_F64, x->size), *mask = NULL;
    if (!y ||
        (call->args[RETURN_MASK]->integer && !(mask = o3l_output_1d(call, 1, O3L_BOOL, x->size))))
        return O3L_FAILED;
    for (int64_t i = 0; i < x->size; i++) {
        double value = ((const double *)x->data)[i];
        double limit =
            call->args[LAMBDA]->real * (weights ? ((const double *)weights->data)[i] : 1);
        double pull = call->args[MODE]->choice == HARD ? 0 : value < 0 ? -limit : limit;
        uint8_t survives = value > limit || value < -limit;
        ((double *)y->data)[i] = survives ? value - pull : 0;
        if (mask)
            ((uint8_t *)mask->data)[i] = survives;
    }
    return O3L_OK;
}

static const o3l_op shrinkage_op = {
    .signature = "demo::shrinkage(Tensor x, float lambda=1.0, str mode='soft', *, "
                 "Tensor? weights=None, bool return_mask=False) -> (Tensor y, Tensor? mask)",
    .contract = "x: f64[N]\n"
                "lambda: finite >= 0\n"
                "mode: 'soft' | 'hard'\n"
                "weights: f64[N] | absent >= 0\n"
                "-> y: f64[N]\n"
                "-> mask: bool[N]\n",
    .doc = "Set small values to zero.\n"
           "@param lambda The threshold.\n"
           "@param mode 'soft' also pulls the other values toward zero.\n"
           "@param weights Scales the threshold of each value.\n"
           "@example\n"
           ">>> shrinkage([-3, 0.5, 2], lambda_=1)\n"
           "shrinkage(y=array([-2.,  0.,  1.]), mask=None)",
    .run = shrinkage,
};

/* Lists of arrays, in and out, and a type variable. */
static int split(o3l_call *call)
{
    const o3l_array *x = call->args[0]->array;
    const o3l_value *lengths = call->args[1];
    int64_t start = 0, item = o3l_item_bytes(x->dtype);
    for (int64_t i = 0; i < lengths->length; i++) {
        int64_t length = lengths->items[i]->integer;
        if (length > x->size - start)
            return o3l_fail(call, O3L_BAD_VALUE, "lengths must sum to at most %lld",
                            (long long)x->size);
        o3l_array *part = o3l_output_1d(call, 0, x->dtype, length);
        if (!part)
            return O3L_FAILED;
        memcpy(part->data, (const char *)x->data + start * item, (size_t)(length * item));
        start += length;
    }
    return O3L_OK;
}

static const o3l_op split_op = {
    .signature = "demo::split(Tensor x, int[] lengths) -> Tensor[] parts",
    .contract = "T: any; x: T[N]; lengths: in [0, N]; -> parts: T[_]",
    .doc = "Cut pieces of the given lengths from the front of an array.\n"
           "@example\n"
           ">>> split([1, 2, 3], [1, 2])\n"
           "[array([1]), array([2, 3])]",
    .run = split,
};

static int lengths(o3l_call *call)
{
    const o3l_value *arrays = call->args[0];
    int status = O3L_OK;
    for (int64_t i = 0; status == O3L_OK && i < arrays->length; i++) {
        const o3l_array *array = arrays->items[i]->array;
        status = array ? emit_int(call, 0, array->shape[0]) : o3l_emit(call, 0, arrays->items[i]);
    }
    return status;
}

static const o3l_op lengths_op = {
    .signature = "demo::lengths(Tensor?[] arrays) -> int?[]",
    .contract = "arrays: any[_, ...]",
    .doc = "Tell the length of each array, where all agree on their other axes.\n"
           "@example\n"
           ">>> lengths([[1, 2], None, [3]])\n"
           "[2, None, 1]",
    .run = lengths,
};

/* A dtype argument, and a list of a fixed length. */
static int zeros(o3l_call *call)
{
    const o3l_value *const *size = call->args[0]->items;
    o3l_array *out = o3l_output(call, 0, call->args[1]->dtype, 2,
                                (int64_t[]){size[0]->integer, size[1]->integer});
    if (!out)
        return O3L_FAILED;
    memset(out->data, 0, (size_t)(out->size * o3l_item_bytes(out->dtype)));
    return O3L_OK;
}

static const o3l_op zeros_op = {
    .signature = "demo::zeros(int[2] size=1, ScalarType dtype=float32) -> Tensor",
    .contract = "size: >= 0; -> out: dtype[_, _]",
    .doc = "Make a matrix of zeros.\n"
           "@param size Rows and columns; one number stands for both.\n"
           "@example\n"
           ">>> zeros((1, 2), 'int8')\n"
           "array([[0, 0]], dtype=int8)",
    .run = zeros,
};

/* A bare signature, with unnamed results: each is the argument in its place. */
static int echo(o3l_call *call)
{
    for (int32_t i = 0; i < call->arg_count; i++) {
        const o3l_value *value = call->args[i];
        int64_t count = value->kind == O3L_KIND_LIST ? value->length : 0;
        int status = count ? O3L_OK : o3l_emit(call, i, value);
        for (int64_t item = 0; status == O3L_OK && item < count; item++)
            status = o3l_emit(call, i, value->items[item]);
        if (status != O3L_OK)
            return status;
    }
    return O3L_OK;
}

static const o3l_op echo_op = {
    .signature =
        "demo::echo(int? count=None, float ratio=-1.5e-3, bool flag=True, "
        "str text=\"it's \\\"quoted\\\"\\n\", ScalarType? dtype=None, float[] reals=[0.5, 1], "
        "bool[] flags=[], str[]? words=None, ScalarType[] dtypes=[long]) "
        "-> (int?, float, bool, str, ScalarType?, float[], bool[], str[]?, ScalarType[])",
    .run = echo,
};

/* A handle: state that one op makes and others read. */
struct table {
    int64_t count;
    double values[];
};

static int make_table(o3l_call *call)
{
    const o3l_array *values = call->args[0]->array;
    struct table *table = malloc(sizeof *table + (size_t)values->size * sizeof(double));
    if (!table)
        return o3l_fail(call, O3L_NO_MEMORY, "no room for the table");
    table->count = values->size;
    memcpy(table->values, values->data, (size_t)values->size * sizeof(double));
    return o3l_emit_handle(call, 0, table, free);
}

static const o3l_op make_table_op = {
    .signature = "demo::make_table(Tensor values) -> Handle(Table) table",
    .contract = "values: f64[N]; -> table: [N]",
    .doc = "Keep a copy of some values for `look_up`.",
    .run = make_table,
};

static int look_up(o3l_call *call)
{
    const struct table *table = call->args[0]->handle;
    return emit_float(call, 0, table->values[call->args[1]->integer]);
}

static const o3l_op look_up_op = {
    .signature = "demo::look_up(Handle(Table) table, int place) -> float",
    .contract = "table: [N]; place: in [0, N)",
    .doc = "Read one value of a table.\n"
           "@example\n"
           ">>> look_up(make_table([5, 7]), 1)\n"
           "7.0",
    .run = look_up,
};

/* No result at all: the contract does the work. */
static int succeed(o3l_call *call)
{
    (void)call;
    return O3L_OK;
}

static const o3l_op check_cloud_op = {
    .signature = "demo::check_cloud(Tensor points, Tensor? labels=None, int classes=2) -> ()",
    .contract = "points: f32 | f64 [N, 3 + C] finite; labels: i64[N] in [0, classes); linear_time",
    .doc = "Raise an error unless this is a finite cloud with valid labels.\n"
           "@example\n"
           ">>> check_cloud([[0, 0, 0]], labels=[1])",
    .run = succeed,
};

O3L_LIBRARY(&shrinkage_op, &split_op, &lengths_op, &zeros_op, &echo_op, &make_table_op, &look_up_op,
            &check_cloud_op)
