/* An op library as a compiler made it from the op.h of 0.2.0. It includes none of our headers and
 * spells every layout and number itself, so it stops working if the host moves one. It uses each
 * service and each kind of value. */
#include <stdint.h>
#include <stdlib.h>

enum { F64 = 0x14002, KIND_INT = 2, OK = 0, FAILED = 1, BAD_VALUE = 2 };

struct array {
    void *data;
    const int64_t *shape, *strides;
    int64_t size;
    int32_t rank;
    uint32_t dtype;
    int32_t device_type, device_id;
};

struct value {
    int32_t kind, choice;
    union {
        int64_t integer;
        double real;
        const struct array *array;
        void *handle;
        const struct value *const *items;
    };
    int64_t length;
};

struct call {
    const struct host *host;
    const struct value *const *args;
    int32_t arg_count, cpu_level, worker, worker_count;
};

struct host {
    struct array *(*output)(struct call *, int32_t, uint32_t, int32_t, const int64_t *);
    int (*shrink)(struct call *, struct array *, int64_t);
    int (*emit)(struct call *, int32_t, const struct value *);
    int (*emit_handle)(struct call *, int32_t, void *, void (*)(void *));
    void *(*scratch)(struct call *, int64_t, int64_t);
    int64_t (*mark)(struct call *);
    void (*release)(struct call *, int64_t);
    int (*parallel_for)(struct call *, int64_t, int64_t,
                        int (*)(struct call *, void *, int64_t, int64_t), void *);
    int (*progress)(struct call *, int64_t, int64_t);
    int (*fail)(struct call *, int32_t, const char *);
    int (*could_hold)(struct call *, int64_t);
};

struct op {
    const char *signature, *contract, *doc;
    int (*run)(struct call *);
    const char *names, *choices[16];
};

struct family {
    const char *name;
    int32_t op_count;
};

struct library {
    int32_t abi_version, op_count;
    const struct op *const *ops;
    const struct family *const *families;
};

static int scale_piece(struct call *call, void *scaled, int64_t begin, int64_t end)
{
    const double *x = call->args[0]->array->data;
    for (int64_t i = begin; i < end; i++)
        ((double *)scaled)[i] = x[i] * call->args[1]->real;
    return OK;
}

static int keep(struct call *call)
{
    const struct host *host = call->host;
    const struct array *x = call->args[0]->array;
    if (!host->could_hold(call, 8) || host->could_hold(call, INT64_MAX))
        return host->fail(call, FAILED, "could_hold is wrong");
    int64_t mark = host->mark(call), count = 0;
    double *scaled = host->scratch(call, x->size, sizeof *scaled);
    struct array *y = host->output(call, 0, F64, 1, x->shape);
    if (!scaled || !y || host->progress(call, 1, 2) ||
        host->parallel_for(call, x->size, 2, scale_piece, scaled))
        return FAILED;
    for (int64_t i = 0; i < x->size; i++)
        if (call->args[2]->choice ? scaled[i] < 0 : scaled[i] > 0)
            ((double *)y->data)[count++] = scaled[i];
    host->release(call, mark);
    return count ? host->shrink(call, y, count) : host->fail(call, BAD_VALUE, "x has none");
}

static int remember(struct call *call)
{
    int64_t *sum = calloc(1, sizeof *sum);
    if (!sum)
        return FAILED;
    for (int64_t i = 0; i < call->args[0]->length; i++)
        *sum += call->args[0]->items[i]->integer;
    return call->host->emit_handle(call, 0, sum, free);
}

static int recall(struct call *call)
{
    struct value sum = {.kind = KIND_INT, .integer = *(const int64_t *)call->args[0]->handle};
    return call->host->emit(call, 0, &sum);
}

static const struct op keep_op = {
    .signature = "old::keep(Tensor x, float by=1.0, str sign='plus') -> Tensor y",
    .contract = "x: f64[N]; sign: 'plus' | 'minus'; -> y: f64[*K]",
    .doc = "Scale, and keep one sign.",
    .run = keep,
    .names = "(x, by, sign)(y)",
    .choices = {"PLUS, MINUS"},
};
static const struct op remember_op = {.signature = "old::remember(int[] terms) -> Handle(Sum)",
                                      .run = remember};
static const struct op recall_op = {.signature = "old::recall(Handle(Sum) sum) -> int",
                                    .run = recall};

#ifdef _WIN32
__declspec(dllexport)
#endif
const struct library *o3l_get_library(void)
{
    static const struct op *const ops[] = {&keep_op, &remember_op, &recall_op};
    static const struct family arrays = {"Arrays", 1}, sums = {"Sums", 2};
    static const struct family *const families[] = {&arrays, &sums, NULL};
    static const struct library library = {2, 3, ops, families};
    return &library;
}
