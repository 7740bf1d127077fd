/* The op ABI: all that an op library needs. A library links to nothing of ours.
 *
 * Compatibility: a library compiled against this header loads in every later release. Fields and
 * services are only ever appended, with a new O3L_ABI_VERSION, and constants keep their numbers.
 * Structs are always reached through pointers, never as arrays, so each can grow at its end. */
#ifndef OPEN3DLIKE_OP_H
#define OPEN3DLIKE_OP_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
#define O3L_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define O3L_EXPORT __attribute__((visibility("default")))
#endif

#define O3L_ABI_VERSION 1
#define O3L_MAX_RANK 32

/* DLPack's data type in one word: code | bits << 8 | lanes << 16. */
typedef uint32_t o3l_dtype;
enum {
    O3L_I8 = 0x10800,
    O3L_I16 = 0x11000,
    O3L_I32 = 0x12000,
    O3L_I64 = 0x14000,
    O3L_U8 = 0x10801,
    O3L_U16 = 0x11001,
    O3L_U32 = 0x12001,
    O3L_U64 = 0x14001,
    O3L_F16 = 0x11002,
    O3L_F32 = 0x12002,
    O3L_F64 = 0x14002,
    O3L_C64 = 0x14005,
    O3L_C128 = 0x18005,
    O3L_BOOL = 0x10806
};

enum { O3L_DEVICE_CPU = 1 }; /* DLPack's device code. */

/* Each level includes those below it. */
enum {
    O3L_CPU_BASELINE = 0, /* SSE2 or NEON */
    O3L_CPU_AVX2 = 1,     /* with FMA, BMI1, BMI2 and POPCNT */
    O3L_CPU_AVX512 = 2    /* F, BW, DQ and VL */
};

/* Ops, tasks and services return O3L_OK, or any other value once the call has failed. The first
 * failure that the host hears of is the one that the caller gets. */
enum {
    O3L_OK = 0,
    O3L_FAILED = 1,     /* passes on a service's failure; as a kind, Python's RuntimeError */
    O3L_BAD_VALUE = 2,  /* OpError */
    O3L_BAD_TYPE = 3,   /* TypeError */
    O3L_NO_MEMORY = 4,  /* MemoryError */
    O3L_CANCELLED = 5,  /* the caller asked to stop */
    O3L_BAD_LIBRARY = 6 /* LibraryError */
};

/* An op sees aligned, native-order, C-contiguous data on the CPU, and never writes to an input. */
typedef struct o3l_array {
    void *data;
    const int64_t *shape;
    const int64_t *strides; /* In elements. NULL means contiguous, which is all that ops get. */
    int64_t size;           /* The product of the shape. */
    int32_t rank;
    o3l_dtype dtype;
    int32_t device_type;
    int32_t device_id;
} o3l_array;

enum {
    O3L_KIND_NONE = 0,
    O3L_KIND_ARRAY = 1,
    O3L_KIND_INT = 2,
    O3L_KIND_FLOAT = 3,
    O3L_KIND_BOOL = 4,
    O3L_KIND_STR = 5,
    O3L_KIND_DTYPE = 6,
    O3L_KIND_HANDLE = 7,
    O3L_KIND_LIST = 8
};

/* The host has checked `kind` against the signature, so an op reads the member that it declared.
 * An optional argument that is None has O3L_KIND_NONE, and every member reads as 0 or NULL. */
typedef struct o3l_value {
    int32_t kind;
    int32_t choice; /* For a str: its place among the choices of the contract. */
    union {
        int64_t integer; /* int, and bool as 0 or 1 */
        double real;
        const o3l_array *array;
        const char *text; /* UTF-8, `length` bytes and then a zero */
        o3l_dtype dtype;
        void *handle; /* the state given to o3l_emit_handle; several calls may read it at once */
        const struct o3l_value *const *items; /* `length` of them */
    };
    int64_t length;
} o3l_value;

/* One thread's view of a running call. A task gets its own, and must use no other. */
typedef struct o3l_call {
    const struct o3l_host *host;
    const o3l_value *const *args; /* All of them, in the order of the signature. */
    int32_t arg_count;
    int32_t cpu_level;
    int32_t worker;       /* In [0, worker_count); 0 is the calling thread. */
    int32_t worker_count; /* Fixed for the call. Results must not depend on it. */
} o3l_call;

typedef int (*o3l_task)(o3l_call *call, void *context, int64_t begin, int64_t end);

/* Use these through the functions below, which say what each does. */
typedef struct o3l_host {
    /* Version 1 */
    o3l_array *(*output)(o3l_call *, int32_t, o3l_dtype, int32_t, const int64_t *);
    int (*shrink)(o3l_call *, o3l_array *, int64_t);
    int (*emit)(o3l_call *, int32_t, const o3l_value *);
    int (*emit_handle)(o3l_call *, int32_t, void *, void (*)(void *));
    void *(*scratch)(o3l_call *, int64_t, int64_t);
    int64_t (*mark)(o3l_call *);
    void (*release)(o3l_call *, int64_t);
    int (*parallel_for)(o3l_call *, int64_t, int64_t, o3l_task, void *);
    int (*progress)(o3l_call *, int64_t, int64_t);
    int (*fail)(o3l_call *, int32_t, const char *);
} o3l_host;

/* Results. NOT for tasks. `result` counts from 0 in the signature; for a list, each call appends
 * one item. An optional result that is never set is None. If the call fails, the host frees all. */

/* A new array, not yet filled, or NULL. */
static inline o3l_array *o3l_output(o3l_call *call, int32_t result, o3l_dtype dtype, int32_t rank,
                                    const int64_t *shape)
{
    return call->host->output(call, result, dtype, rank, shape);
}

static inline o3l_array *o3l_output_1d(o3l_call *call, int32_t result, o3l_dtype dtype,
                                       int64_t length)
{
    return call->host->output(call, result, dtype, 1, &length);
}

/* Cuts an output to its first `rows` along axis 0. Its data may move. */
static inline int o3l_shrink(o3l_call *call, o3l_array *output, int64_t rows)
{
    return call->host->shrink(call, output, rows);
}

/* An int, float, bool, str, dtype or None. The host copies it. An empty O3L_KIND_LIST makes an
 * optional list empty rather than None. */
static inline int o3l_emit(o3l_call *call, int32_t result, const o3l_value *value)
{
    return call->host->emit(call, result, value);
}

/* State that outlives the call, so not scratch memory. The host owns it from now on, even on
 * failure, and calls `destroy` (if not NULL) once, from any thread. */
static inline int o3l_emit_handle(o3l_call *call, int32_t result, void *state,
                                  void (*destroy)(void *))
{
    return call->host->emit_handle(call, result, state, destroy);
}

/* All that follows may be called from tasks too. */

/* Room for `count` items, aligned to 64 bytes and not zeroed, or NULL. Any worker may use it until
 * it is released or the call ends. */
static inline void *o3l_scratch(o3l_call *call, int64_t count, int64_t item_bytes)
{
    return call->host->scratch(call, count, item_bytes);
}

/* o3l_release frees the scratch memory that this worker took since the mark. */
static inline int64_t o3l_mark(o3l_call *call)
{
    return call->host->mark(call);
}

static inline void o3l_release(o3l_call *call, int64_t mark)
{
    call->host->release(call, mark);
}

/* Runs `task` on [0, grain), [grain, 2 grain), ... up to `count`, in any order, and waits. The
 * pieces do not depend on the number of threads. Inside a task it runs on that worker alone. No
 * piece starts after a failure or a cancellation. */
static inline int o3l_parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task,
                                   void *context)
{
    return call->host->parallel_for(call, count, grain, task, context);
}

/* Tells how far the whole op has come. Not O3L_OK if the call was cancelled or has failed. */
static inline int o3l_progress(o3l_call *call, int64_t done, int64_t total)
{
    return call->host->progress(call, done, total);
}

/* The same with nothing to tell. Call it in any stretch of work that may last over 50 ms. */
static inline int o3l_poll(o3l_call *call)
{
    return call->host->progress(call, 0, 0);
}

/* Fails the call; return its result. Name the argument, the rule and what was given: the host
 * adds the name of the op. */
__attribute__((format(printf, 3, 4))) static inline int o3l_fail(o3l_call *call, int32_t kind,
                                                                 const char *format, ...)
{
    char message[512];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return call->host->fail(call, kind, message);
}

static inline int64_t o3l_item_bytes(o3l_dtype dtype)
{
    return (dtype >> 8 & 0xff) / 8;
}

typedef struct o3l_op {
    const char *signature;
    const char *contract; /* may be NULL */
    const char *doc;      /* may be NULL */
    int (*run)(o3l_call *call);
} o3l_op;

typedef struct o3l_library {
    int32_t abi_version; /* Tells the host which fields the library's structs have. */
    int32_t op_count;
    const o3l_op *const *ops;
} o3l_library;

/* Defines the one function that a library exports: O3L_LIBRARY(&first_op, &second_op) */
#define O3L_LIBRARY(...)                                                                           \
    O3L_EXPORT const o3l_library *o3l_get_library(void);                                           \
    const o3l_library *o3l_get_library(void)                                                       \
    {                                                                                              \
        static const o3l_op *const o3l_ops[] = {__VA_ARGS__};                                      \
        static const o3l_library o3l_table = {O3L_ABI_VERSION,                                     \
                                              sizeof o3l_ops / sizeof(const o3l_op *), o3l_ops};   \
        return &o3l_table;                                                                         \
    }

#endif
