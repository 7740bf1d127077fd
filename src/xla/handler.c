/* The one handler through which XLA runs every op. It is part of the extension, so that it shares
 * the threads and the opened libraries of the other calls. open3dlike/jax finds it by ctypes. */
#include <fenv.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "request.h"

O3L_EXPORT int o3l_xla_add_op(const char *key, const o3l_schema *op);
O3L_EXPORT void *o3l_xla_handler(const struct ffi_frame *frame);

/* A compiled program may run at any time, so an entry stays for good, and its op must too. */
struct entry {
    const struct entry *next;
    const o3l_schema *op;
    size_t key_length;
    char key[];
};

static _Atomic(const struct entry *) entries;

int o3l_xla_add_op(const char *key, const o3l_schema *op)
{
    size_t length = strlen(key);
    struct entry *entry = malloc(sizeof *entry + length + 1);
    if (!entry)
        return O3L_NO_MEMORY;
    *entry = (struct entry){entries, op, length};
    memcpy(entry->key, key, length + 1);
    while (!atomic_compare_exchange_weak(&entries, &entry->next, entry)) {
    }
    return O3L_OK;
}

static const o3l_schema *find_op(const struct ffi_text *key)
{
    for (const struct entry *each = entries; each; each = each->next)
        if (each->key_length == key->length && memcmp(each->key, key->data, key->length) == 0)
            return each->op;
    return NULL;
}

static int read_attributes(struct request *request)
{
    const struct ffi_attributes *attributes = &request->frame->attributes;
    if (attributes->count != 2 || attributes->kinds[0] != FFI_STRING_ATTRIBUTE ||
        attributes->kinds[1] != FFI_ARRAY_ATTRIBUTE)
        return fail_as_damaged(request);
    const struct ffi_text *key = attributes->items[0];
    const struct ffi_array *plan = attributes->items[1];
    if (!(request->op = find_op(key)))
        return request_fail(request, O3L_BAD_VALUE,
                            "this process does not know the op '%.*s'; pass its library to "
                            "open3dlike.jax.register",
                            (int)key->length, key->data);
    if (plan->dtype != FFI_S64)
        return fail_as_damaged(request);
    request->word = plan->data;
    request->end = request->word + plan->length;
    if (read_word(request) != PLAN_VERSION)
        return request_fail(request, O3L_BAD_VALUE,
                            "was exported by a later open3dlike; upgrade it");
    return O3L_OK;
}

static void run(struct request *request)
{
    int32_t count;
    const o3l_value *const *arguments = read_arguments(request, &count);
    if (!arguments)
        return;
    /* XLA's threads take subnormal numbers for zero, and the pool's would inherit that. */
    fenv_t xla_environment;
    (void)fegetenv(&xla_environment);
    (void)fesetenv(FE_DFL_ENV);
    o3l_results *results;
    request->status =
        o3l_run_into(request->op, arguments, count, offer_buffer, NULL, request, &results);
    if (request->status == O3L_OK) {
        write_results(request, results);
        o3l_free_results(results);
    } else {
        (void)snprintf(request->message, sizeof request->message, "%s", o3l_last_error());
    }
    (void)fesetenv(&xla_environment);
}

/* Enough for any plan that fits the operands: each word makes at most one value. */
static size_t memory_needed(const struct request *request)
{
    size_t array = sizeof(o3l_array) + 2 * sizeof(int64_t[O3L_MAX_RANK]);
    size_t words = (size_t)(request->end - request->word);
    size_t arrays = (size_t)(request->frame->operands.count + o3l_argument_count(request->op));
    return words * (sizeof(o3l_value) + sizeof(o3l_value *)) + arrays * array;
}

static void answer_metadata(struct ffi_metadata *metadata)
{
    metadata->version = (struct ffi_version){
        {sizeof metadata->version, NULL}, FFI_MAJOR_VERSION, FFI_MINOR_VERSION};
    metadata->traits = 0;
}

void *o3l_xla_handler(const struct ffi_frame *frame)
{
    struct ffi_extension *extension = frame->header.extensions;
    if (extension && extension->type == FFI_METADATA_EXTENSION) {
        answer_metadata(((struct ffi_metadata_extension *)extension)->metadata);
        return NULL;
    }
    struct request request = {.frame = frame};
    if (read_attributes(&request) == O3L_OK) {
        size_t bytes = memory_needed(&request);
        char *memory = malloc(bytes + 1);
        if (memory) {
            request.memory = memory;
            request.memory_end = memory + bytes;
            run(&request);
        } else {
            request_fail(&request, O3L_NO_MEMORY, "out of memory");
        }
        free(memory);
    }
    if (request.status == O3L_OK)
        return NULL;
    struct ffi_error_request error = {{sizeof error, NULL}, request.message, FFI_INTERNAL};
    if (request.status == O3L_BAD_VALUE || request.status == O3L_BAD_TYPE)
        error.code = FFI_INVALID_ARGUMENT;
    else if (request.status == O3L_NO_MEMORY)
        error.code = FFI_RESOURCE_EXHAUSTED;
    return frame->api->create_error(&error);
}
