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
O3L_NAMES(shrinkage, (x, lambda, mode, weights, return_mask), (y, mask));
O3L_CHOICES(mode, SOFT, HARD);

static int shrinkage(o3l_call *call)
{
    struct shrinkage_args args = shrinkage_args(call);
    const o3l_array *x = args.x->array, *weights = args.weights->array;
    o3l_array *y = o3l_output_1d(call, O3L_RESULT(shrinkage, y), O3L_F64, x->size), *mask = NULL;
    if (args.return_mask->integer)
        mask = o3l_output_1d(call, O3L_RESULT(shrinkage, mask), O3L_BOOL, x->size);
    if (!y || (args.return_mask->integer && !mask))
        return O3L_FAILED;
    for (int64_t i = 0; i < x->size; i++) {
        double value = ((const double *)x->data)[i];
        double limit = args.lambda->real * (weights ? ((const double *)weights->data)[i] : 1);
        double pull = args.mode->choice == HARD ? 0 : value < 0 ? -limit : limit;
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
    .names = shrinkage_names,
    .choices = {mode_choices},
};

/* Lists of arrays, in and out, and a type variable. */
O3L_NAMES(split, (x, lengths), (parts));

static int split(o3l_call *call)
{
    const o3l_array *x = split_args(call).x->array;
    const o3l_value *lengths = split_args(call).lengths;
    int64_t start = 0, item = o3l_item_bytes(x->dtype);
    for (int64_t i = 0; i < lengths->length; i++) {
        int64_t length = lengths->items[i]->integer;
        if (length > x->size - start)
            return o3l_fail(call, O3L_BAD_VALUE, "lengths must sum to at most %lld",
                            (long long)x->size);
        o3l_array *part = o3l_output_1d(call, O3L_RESULT(split, parts), x->dtype, length);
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
    .names = split_names,
};

O3L_NAMES(lengths, (arrays), (out));

static int lengths(o3l_call *call)
{
    const o3l_value *arrays = lengths_args(call).arrays;
    int32_t out = O3L_RESULT(lengths, out);
    int status = O3L_OK;
    for (int64_t i = 0; status == O3L_OK && i < arrays->length; i++) {
        const o3l_array *array = arrays->items[i]->array;
        status =
            array ? emit_int(call, out, array->shape[0]) : o3l_emit(call, out, arrays->items[i]);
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
    .names = lengths_names,
};

/* A dtype argument, and a list of a fixed length. */
O3L_NAMES(zeros, (size, dtype), (out));

static int zeros(o3l_call *call)
{
    const o3l_value *const *size = zeros_args(call).size->items;
    o3l_array *out = o3l_output(call, O3L_RESULT(zeros, out), zeros_args(call).dtype->dtype, 2,
                                (int64_t[]){size[0]->integer, size[1]->integer});
    return out ? o3l_zero(call, out->data, out->size * o3l_item_bytes(out->dtype)) : O3L_FAILED;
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
    .names = zeros_names,
};

/* A bare signature, with unnamed results: each is the argument in its place. */
O3L_NAMES(echo, (count, ratio, flag, text, dtype, reals, flags, words, dtypes),
          (out0, out1, out2, out3, out4, out5, out6, out7, out8));

static int echo(o3l_call *call)
{
    struct echo_args args = echo_args(call);
    const o3l_value *values[] = {args.count, args.ratio, args.flag,  args.text,  args.dtype,
                                 args.reals, args.flags, args.words, args.dtypes};
    for (int32_t i = 0; i <= O3L_RESULT(echo, out8); i++) {
        const o3l_value *value = values[i];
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
    .names = echo_names,
};

/* A handle: state that one op makes and others read. */
struct table {
    int64_t count;
    double values[];
};

O3L_NAMES(make_table, (values), (table));

static int make_table(o3l_call *call)
{
    const o3l_array *values = make_table_args(call).values->array;
    struct table *table = malloc(sizeof *table + (size_t)values->size * sizeof(double));
    if (!table)
        return o3l_fail(call, O3L_NO_MEMORY, "no room for the table");
    table->count = values->size;
    memcpy(table->values, values->data, (size_t)values->size * sizeof(double));
    return o3l_emit_handle(call, O3L_RESULT(make_table, table), table, free);
}

static const o3l_op make_table_op = {
    .signature = "demo::make_table(Tensor values) -> Handle(Table) table",
    .contract = "values: f64[N]; -> table: [N]",
    .doc = "Keep a copy of some values for `look_up`.",
    .run = make_table,
    .names = make_table_names,
};

O3L_NAMES(look_up, (table, place), (out));

static int look_up(o3l_call *call)
{
    struct look_up_args args = look_up_args(call);
    const struct table *table = args.table->handle;
    return emit_float(call, O3L_RESULT(look_up, out), table->values[args.place->integer]);
}

static const o3l_op look_up_op = {
    .signature = "demo::look_up(Handle(Table) table, int place) -> float",
    .contract = "table: [N]; place: in [0, N)",
    .doc = "Read one value of a table.\n"
           "@example\n"
           ">>> look_up(make_table([5, 7]), 1)\n"
           "7.0",
    .run = look_up,
    .names = look_up_names,
};

/* No result at all: the contract does the work. */
O3L_NAMES(check_cloud, (points, labels, classes), (_));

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
    .names = check_cloud_names,
};

O3L_LIBRARY(&shrinkage_op, &split_op, &lengths_op, &zeros_op, &echo_op, &make_table_op, &look_up_op,
            &check_cloud_op)
