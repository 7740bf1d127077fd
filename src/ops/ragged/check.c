/* A test of data as an op. Exporters drop assertions, but keep a node whose result is used. */
#include <open3dlike/op.h>

O3L_NAMES(check, (holds, message, same_length), (zero));

static int check(o3l_call *call)
{
    struct check_args args = check_args(call);
    const o3l_array *holds = args.holds->array;
    int is_broken = holds && memchr(holds->data, 0, (size_t)holds->size);
    for (int64_t i = 0; !is_broken && i < args.same_length->length; i++) {
        const o3l_array *first = args.same_length->items[0]->array;
        const o3l_array *array = args.same_length->items[i]->array;
        is_broken = !array->rank || array->shape[0] != first->shape[0];
    }
    if (is_broken)
        return o3l_fail(call, O3L_BAD_VALUE, "%s", args.message->text);
    o3l_array *zero = o3l_output(call, O3L_RESULT(check, zero), O3L_I64, 0, NULL);
    if (!zero)
        return O3L_FAILED;
    *(int64_t *)zero->data = 0;
    return O3L_OK;
}

const o3l_op check_op = {
    .signature = "open3dlike::check(Tensor? holds, str message, Tensor[] same_length=[]) -> "
                 "Tensor zero",
    .contract = "holds: bool\n"
                "same_length: any | bf16\n"
                "-> zero: i64[]\n"
                "internal\n"
                "linear_time\n",
    .doc = "Fail with a message unless a condition holds, in a traced or exported model too.\n"
           "@param holds Must be true throughout.\n"
           "@param message What the error says.\n"
           "@param same_length Arrays whose first axes must agree.\n"
           "@return zero To add to a value that the model needs, so that the check stays in it.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> int(ops._internal.check([True, True], 'index must be sorted'))\n"
           "0\n",
    .run = check,
    .names = check_names,
};
