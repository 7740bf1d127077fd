/* Ops that show what the host does, and ops that misbehave. */
#include "nap.h"

#include <open3dlike/op.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static int emit_int(o3l_call *call, int64_t number)
{
    return o3l_emit(call, 0, &(o3l_value){.kind = O3L_KIND_INT, .integer = number});
}

static int address(o3l_call *call)
{
    return emit_int(call, (int64_t)(intptr_t)call->args[0]->array->data);
}

/* Ends when another thread has set flag[1], which that does on seeing flag[0]. */
static int handshake(o3l_call *call)
{
    atomic_int *flag = call->args[0]->array->data;
    flag[0] = 1;
    for (int tries = 0; tries < 20000 && !flag[1]; tries++)
        nap();
    return emit_int(call, flag[1]);
}

static int wait_for_cancel(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)context, (void)begin, (void)end;
    if (call->args[0]->integer && call->worker == 0) { /* Leave the endless part to a helper. */
        nap();
        return O3L_OK;
    }
    while (o3l_progress(call, 1, 4) == O3L_OK)
        nap();
    return O3L_FAILED;
}

static int endless(o3l_call *call)
{
    if (!o3l_output_1d(call, 0, O3L_U8, 1 << 20) || !o3l_scratch(call, 1 << 20, 1))
        return O3L_FAILED;
    return o3l_parallel_for(call, 10000, 1, wait_for_cancel, NULL);
}

struct meeting {
    atomic_int arrived;
    int64_t *workers;
};

static int note_worker(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    for (; begin < end; begin++)
        ((int64_t *)context)[begin] = call->worker;
    return O3L_OK;
}

/* No task ends before all have begun, so each must have a thread of its own. */
static int meet_task(o3l_call *call, void *context, int64_t place, int64_t end)
{
    (void)end;
    struct meeting *meeting = context;
    meeting->arrived++;
    for (int tries = 0; tries < 20000 && meeting->arrived < call->args[0]->integer; tries++)
        nap();
    return o3l_parallel_for(call, 4, 1, note_worker, meeting->workers + 4 * place);
}

static int meet(o3l_call *call)
{
    int64_t count = call->args[0]->integer;
    o3l_array *out = o3l_output(call, 0, O3L_I64, 2, (int64_t[]){count, 4});
    return out ? o3l_parallel_for(call, count, 1, meet_task, &(struct meeting){0, out->data})
               : O3L_FAILED;
}

/* Each piece must keep its bytes while later ones come and go. */
static int use_scratch(o3l_call *call, int depth)
{
    int64_t mark = o3l_mark(call), bytes = (int64_t)depth * depth * 997;
    unsigned char *piece = o3l_scratch(call, bytes, 1);
    if (!piece || (uintptr_t)piece % 64)
        return O3L_FAILED;
    memset(piece, depth, (size_t)bytes);
    for (int again = 0; again < 2 && depth > 0; again++)
        if (use_scratch(call, depth - 1 - again) != O3L_OK)
            return O3L_FAILED;
    for (int64_t i = 0; i < bytes; i += 61)
        if (piece[i] != (unsigned char)depth)
            return O3L_FAILED;
    o3l_release(call, mark);
    return o3l_mark(call) == mark ? O3L_OK : O3L_FAILED;
}

static int scratch(o3l_call *call)
{
    return use_scratch(call, 12) != O3L_OK ? O3L_FAILED : emit_int(call, o3l_mark(call));
}

static atomic_int live_tokens;

static void drop_token(void *state)
{
    live_tokens--;
    free(state);
}

static int token(o3l_call *call)
{
    live_tokens++;
    if (o3l_emit_handle(call, 0, malloc(1), drop_token) != O3L_OK)
        return O3L_FAILED;
    return call->args[0]->integer ? o3l_fail(call, O3L_BAD_VALUE, "as asked") : O3L_OK;
}

static int count_tokens(o3l_call *call)
{
    return emit_int(call, live_tokens);
}

static int output_in_task(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)context, (void)begin, (void)end;
    return o3l_output_1d(call, 0, O3L_F32, 2) ? O3L_OK : O3L_FAILED;
}

static int fail_in_task(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)context, (void)end;
    return begin == 77 ? o3l_fail(call, O3L_BAD_TYPE, "piece %d", (int)begin) : O3L_OK;
}

static int misbehave(o3l_call *call)
{
    const char *how = call->args[0]->text;
    if (strcmp(how, "silent") == 0)
        return O3L_FAILED;
    if (strcmp(how, "nothing") == 0)
        return O3L_OK;
    if (strcmp(how, "kind") == 0)
        return emit_int(call, 1);
    if (strcmp(how, "in_task") == 0)
        return o3l_parallel_for(call, 8, 1, output_in_task, NULL);
    o3l_array *out =
        o3l_output_1d(call, strcmp(how, "place") == 0, strcmp(how, "dtype") == 0 ? O3L_I8 : O3L_F32,
                      strcmp(how, "negative") == 0 ? -1
                      : strcmp(how, "huge") == 0   ? (int64_t)1 << 50
                                                   : 100000);
    if (!out)
        return O3L_OK; /* The host must remember the failure by itself. */
    if (strcmp(how, "task_fails") == 0)
        return o3l_parallel_for(call, 100, 1, fail_in_task, NULL);
    if (strcmp(how, "scratch") == 0)
        return o3l_scratch(call, INT64_MAX, 8) ? O3L_OK : O3L_FAILED;
    if (strcmp(how, "twice") == 0)
        o3l_output_1d(call, 0, O3L_F32, 2);
    memset(out->data, 0, 8);
    return o3l_shrink(call, out,
                      strcmp(how, "grow") == 0    ? 100001
                      : strcmp(how, "shape") == 0 ? 3
                                                  : 2);
}

static const o3l_op ops[] = {
    {"address(Tensor x) -> int", "x: f32 | f64 | i64", .run = address},
    {"handshake(Tensor flag) -> int", "flag: i32[2]", .run = handshake},
    {"endless(bool in_helper=False) -> Tensor", .run = endless},
    {"meet(int count) -> Tensor", .run = meet},
    {"scratch() -> int", .run = scratch},
    {"token(bool fail=False) -> Handle(Table)", .run = token},
    {"count_tokens(Handle(Other)? other=None) -> int", .run = count_tokens},
    {"misbehave(str how) -> Tensor", "-> out: f32[2]", .run = misbehave},
};

O3L_LIBRARY(ops, ops + 1, ops + 2, ops + 3, ops + 4, ops + 5, ops + 6, ops + 7)
