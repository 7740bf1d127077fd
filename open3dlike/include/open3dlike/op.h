/* The op ABI: all that an op library needs. A library links to nothing of ours.
 *
 * Compatibility: a library loads in every release that has the O3L_ABI_VERSION it was built with.
 * Any other release refuses it, and says to rebuild it. Fields and services are only appended and
 * constants keep their numbers, so source that sets fields by name compiles again unchanged. */
#ifndef OPEN3DLIKE_OP_H
#define OPEN3DLIKE_OP_H

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef _WIN32
#define O3L_VISIBLE __declspec(dllexport)
#else
#define O3L_VISIBLE __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
#define O3L_EXPORT extern "C" O3L_VISIBLE
#else
#define O3L_EXPORT O3L_VISIBLE
#endif

#if defined(__MINGW_PRINTF_FORMAT)
#define O3L_PRINTF(place) __attribute__((format(__MINGW_PRINTF_FORMAT, place, (place) + 1)))
#elif defined(__GNUC__)
#define O3L_PRINTF(place) __attribute__((format(printf, place, (place) + 1)))
#else
#define O3L_PRINTF(place)
#endif

#define O3L_ABI_VERSION 2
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
    O3L_BOOL = 0x10806,
    O3L_BF16 = 0x11004 /* An op gets it only where its contract says `bf16`. */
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
    int32_t choice; /* For a str: its place among the contract's choices. See O3L_CHOICES. */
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
    const o3l_value *const *args; /* All, in the order of the signature. See O3L_NAMES. */
    int32_t arg_count;
    int32_t cpu_level;
    int32_t worker;       /* In [0, worker_count); 0 is the calling thread. */
    int32_t worker_count; /* Fixed for the call. Results must not depend on it. */
} o3l_call;

typedef int (*o3l_task)(o3l_call *call, void *context, int64_t begin, int64_t end);

/* Use these through the functions below, which say what each does. */
typedef struct o3l_host {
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
    int (*could_hold)(o3l_call *, int64_t);
} o3l_host;

/* Results. NOT for tasks. `result` comes from O3L_RESULT; for a list, each call appends one
 * item. An optional result that is never set is None. If the call fails, the host frees all. */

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

/* Whether the machine has this much on top of what the call holds. It never fails the call, so a
 * counting pass can ask as it goes, and stop as soon as its result cannot fit. */
static inline int o3l_could_hold(o3l_call *call, int64_t bytes)
{
    return call->host->could_hold(call, bytes);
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

/* Tiny steps, such as one distance each, that may pass between two polls. */
enum { O3L_STEPS_PER_POLL = 1 << 15 };

/* Adds `steps` to a task's own `tally`, which starts at 0, and polls when enough have passed. */
static inline int o3l_poll_after(o3l_call *call, int64_t *tally, int64_t steps)
{
    *tally += steps;
    if (*tally < O3L_STEPS_PER_POLL)
        return O3L_OK;
    *tally = 0;
    return o3l_poll(call);
}

/* The same for a loop whose counter is `step`. */
static inline int o3l_poll_step(o3l_call *call, int64_t step)
{
    return (step + 1) % O3L_STEPS_PER_POLL ? O3L_OK : o3l_poll(call);
}

static inline int o3l_zero_piece_(o3l_call *call, void *data, int64_t begin, int64_t end)
{
    (void)call;
    memset((char *)data + begin, 0, (size_t)(end - begin));
    return O3L_OK;
}

/* Sets memory to zero in parallel pieces, between which the call can be cancelled. */
static inline int o3l_zero(o3l_call *call, void *data, int64_t bytes)
{
    return o3l_parallel_for(call, bytes, 1 << 19, o3l_zero_piece_, data);
}

/* o3l_scratch, set to zero. */
static inline void *o3l_scratch_zeroed(o3l_call *call, int64_t count, int64_t item_bytes)
{
    void *memory = o3l_scratch(call, count, item_bytes);
    return memory && o3l_zero(call, memory, count * item_bytes) == O3L_OK ? memory : NULL;
}

/* Fails the call with O3L_BAD_VALUE, O3L_BAD_TYPE, O3L_NO_MEMORY or O3L_FAILED; return its result.
 * Name the argument, the rule and what was given: the host adds the name of the op. */
O3L_PRINTF(3) static inline int o3l_fail(o3l_call *call, int32_t kind, const char *format, ...)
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

/* The row r with splits[r] <= element < splits[r + 1], by binary search. Whatever the splits hold,
 * it is in [0, rows), or 0 if there are no rows. */
static inline int64_t o3l_row_of(const int64_t *splits, int64_t rows, int64_t element)
{
    int64_t row = 0, above = rows;
    while (above - row > 1) {
        int64_t middle = row + (above - row) / 2;
        if (splits[middle] <= element)
            row = middle;
        else
            above = middle;
    }
    return row;
}

/* A bfloat16 is the upper half of a float. */
static inline float o3l_bf16_to_float(uint16_t half)
{
    uint32_t bits = (uint32_t)half << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to the nearest, ties to even. NaN stays NaN. */
static inline uint16_t o3l_float_to_bf16(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7fffffff) > 0x7f800000)
        return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Names for an op's arguments and results. A library whose names disagree with its signature does
 * not load, and a call costs what it would by number.
 *
 *     O3L_NAMES(scale, (x, by), (y));
 *
 * lists all of them in the order of the signature, and gives:
 *
 *     scale_args(call)       a `struct scale_args`, whose members x and by point to the o3l_values
 *     O3L_RESULT(scale, y)   the number of that result, a constant
 *     scale_names            for the op's `names`
 *
 * A name may end in an extra underscore, as `default_` must. An empty list is written (_). */
#define O3L_NAMES(op, arguments, results)                                                          \
    struct op##_args {                                                                             \
        o3l_argument O3L_LIST_ arguments;                                                          \
    };                                                                                             \
    struct op##_results {                                                                          \
        char O3L_LIST_ results;                                                                    \
    };                                                                                             \
    O3L_MAYBE_UNUSED_ static inline struct op##_args op##_args(const o3l_call *call)               \
    {                                                                                              \
        struct op##_args args;                                                                     \
        memcpy(&args, (const void *)call->args, sizeof args);                                      \
        return args;                                                                               \
    }                                                                                              \
    O3L_MUST_BE_USED_(static const char op##_names[] = #arguments #results;)                       \
    struct op##_args

#define O3L_RESULT(op, name) ((int32_t)offsetof(struct op##_results, name))

/* Names for the choices of a str, to compare its `choice` with. For `mode: '3d' | 'bev'`,
 *
 *     O3L_CHOICES(mode, MODE_3D, MODE_BEV);
 *
 * gives `enum mode`, and `mode_choices` for the op's `choices`. Each constant ends with its choice,
 * in any case. Ops may share an enum, and a contract may leave out its last constants. */
#define O3L_CHOICES(name, ...)                                                                     \
    O3L_MAYBE_UNUSED_ static const char name##_choices[] = #__VA_ARGS__;                           \
    enum name { __VA_ARGS__ }

typedef const o3l_value *o3l_argument;
#define O3L_LIST_(...) __VA_ARGS__

/* Names that no op carries would go unchecked, so they stop the build where the compiler can. */
#ifdef __GNUC__
#define O3L_MAYBE_UNUSED_ __attribute__((unused))
#ifdef __clang__
#define O3L_UNUSED_IS_ERROR_ _Pragma("GCC diagnostic error \"-Wunused-const-variable\"")
#else
#define O3L_UNUSED_IS_ERROR_ _Pragma("GCC diagnostic error \"-Wunused-const-variable=1\"")
#endif
#define O3L_MUST_BE_USED_(definition)                                                              \
    _Pragma("GCC diagnostic push") O3L_UNUSED_IS_ERROR_ definition _Pragma("GCC diagnostic pop")
#else
#define O3L_MAYBE_UNUSED_
#define O3L_MUST_BE_USED_(definition) definition
#endif

enum { O3L_MAX_CHOICE_ARGUMENTS = 16 };

/* Set its fields by name. One that is left out is rightly 0. */
typedef struct o3l_op {
    const char *signature;
    const char *contract; /* may be NULL */
    const char *doc;      /* may be NULL */
    int (*run)(o3l_call *call);
    const char *names; /* from O3L_NAMES; NULL for an op that goes by number */
    /* With `names`: from O3L_CHOICES, one for each argument that has choices, in their order. */
    const char *choices[O3L_MAX_CHOICE_ARGUMENTS];
} o3l_op;

/* A heading, in lists of ops, for the next `op_count` of the library. */
typedef struct o3l_family {
    const char *name;
    int32_t op_count;
} o3l_family;

typedef struct o3l_library {
    int32_t abi_version; /* Comes first in every version. */
    int32_t op_count;
    const o3l_op *const *ops;
    const o3l_family *const *families; /* NULL, or a list that ends with NULL */
} o3l_library;

/* Defines the one function that a library exports: O3L_LIBRARY(&first_op, &second_op) */
#define O3L_LIBRARY(...) O3L_LIBRARY_IN_FAMILIES(NULL, __VA_ARGS__)
#define O3L_LIBRARY_IN_FAMILIES(families, ...)                                                     \
    O3L_EXPORT const o3l_library *o3l_get_library(void);                                           \
    O3L_EXPORT const o3l_library *o3l_get_library(void)                                            \
    {                                                                                              \
        static const o3l_op *const o3l_ops[] = {__VA_ARGS__};                                      \
        static const o3l_library o3l_table = {                                                     \
            O3L_ABI_VERSION, sizeof o3l_ops / sizeof(const o3l_op *), o3l_ops, families};          \
        return &o3l_table;                                                                         \
    }

#endif
