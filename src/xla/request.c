#include "request.h"

int request_fail(struct request *request, int status, const char *format, ...)
{
    if (request->status != O3L_OK)
        return request->status;
    int start = snprintf(request->message, sizeof request->message,
                         "%.200s: ", request->op ? o3l_op_name(request->op) : "open3dlike");
    va_list values;
    va_start(values, format);
    (void)vsnprintf(request->message + start, sizeof request->message - (size_t)start, format,
                    values);
    va_end(values);
    return request->status = status;
}

int fail_as_damaged(struct request *request)
{
    return request_fail(request, O3L_FAILED, "the compiled call does not fit the op");
}

int64_t read_word(struct request *request)
{
    if (request->word == request->end)
        fail_as_damaged(request);
    return request->status == O3L_OK ? *request->word++ : 0;
}

int64_t read_below(struct request *request, int64_t limit)
{
    int64_t word = read_word(request);
    if (word < 0 || word >= limit)
        fail_as_damaged(request);
    return request->status == O3L_OK ? word : 0;
}

int64_t read_count(struct request *request)
{
    return read_below(request, request->end - request->word);
}

struct ffi_text read_text(struct request *request)
{
    int64_t word_bytes = sizeof *request->word;
    int64_t length = read_below(request, (request->end - request->word - 1) * word_bytes);
    if (request->status != O3L_OK)
        return (struct ffi_text){"", 0};
    struct ffi_text text = {(const char *)request->word, (size_t)length};
    request->word += length / word_bytes + 1;
    return text;
}

void *request_take(struct request *request, int64_t count, size_t item_bytes)
{
    size_t bytes = (size_t)count * item_bytes;
    if (bytes > (size_t)(request->memory_end - request->memory))
        fail_as_damaged(request);
    if (request->status != O3L_OK)
        return NULL;
    void *piece = request->memory;
    request->memory += bytes;
    return memset(piece, 0, bytes);
}

o3l_dtype dtype_from_xla(int64_t dtype)
{
    static const o3l_dtype ours[] = {
        [FFI_PRED] = O3L_BOOL, [FFI_S8] = O3L_I8,     [FFI_S16] = O3L_I16,  [FFI_S32] = O3L_I32,
        [FFI_S64] = O3L_I64,   [FFI_U8] = O3L_U8,     [FFI_U16] = O3L_U16,  [FFI_U32] = O3L_U32,
        [FFI_U64] = O3L_U64,   [FFI_F16] = O3L_F16,   [FFI_F32] = O3L_F32,  [FFI_F64] = O3L_F64,
        [FFI_C64] = O3L_C64,   [FFI_C128] = O3L_C128, [FFI_BF16] = O3L_BF16};
    return dtype >= 0 && dtype <= FFI_C128 ? ours[dtype] : 0;
}
