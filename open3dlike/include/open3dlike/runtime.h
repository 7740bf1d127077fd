/* All that a C or C++ program needs to call ops without Python. Link with -lopen3dlike_runtime.
 * Every function may be called from any thread. */
#ifndef OPEN3DLIKE_RUNTIME_H
#define OPEN3DLIKE_RUNTIME_H

#include "op.h"

typedef struct o3l_module o3l_module;   /* an opened op library */
typedef struct o3l_schema o3l_schema;   /* one of its ops; lives as long as the module */
typedef struct o3l_results o3l_results; /* what one call returned */

/* A function that fails returns its status (see op.h). This says why, until the thread's next
 * failure. */
O3L_EXPORT const char *o3l_last_error(void);

/* On Windows, the path is UTF-8. */
O3L_EXPORT int o3l_open(const char *path, o3l_module **module);
/* Free the module's results first. The library's code stays loaded. */
O3L_EXPORT void o3l_close(o3l_module *module);

O3L_EXPORT int32_t o3l_op_count(const o3l_module *module);
/* NULL if there is no such op. Names are without their namespace. */
O3L_EXPORT const o3l_schema *o3l_op_at(const o3l_module *module, int32_t index);
O3L_EXPORT const o3l_schema *o3l_find_op(const o3l_module *module, const char *name);
O3L_EXPORT const char *o3l_op_name(const o3l_schema *op);
O3L_EXPORT const char *o3l_op_namespace(const o3l_schema *op); /* "" if it has none */
/* The parsed declaration as JSON, for the caller to free(). NULL if out of memory. */
O3L_EXPORT char *o3l_describe(const o3l_schema *op);

/* An argument or a result, as the signature declares it. */
typedef struct o3l_parameter {
    const char *name;
    int32_t kind; /* of the value, or of each item of a list */
    int32_t is_list;
    int32_t is_optional; /* it may be None */
    int32_t has_optional_items;
    int32_t has_default;
} o3l_parameter;

O3L_EXPORT int32_t o3l_argument_count(const o3l_schema *op);
O3L_EXPORT int32_t o3l_result_count(const o3l_schema *op);
/* NULL past the last. */
O3L_EXPORT const o3l_parameter *o3l_argument_at(const o3l_schema *op, int32_t index);
O3L_EXPORT const o3l_parameter *o3l_result_at(const o3l_schema *op, int32_t index);
/* The index of that name, or -1. */
O3L_EXPORT int32_t o3l_find_argument(const o3l_schema *op, const char *name);
O3L_EXPORT int32_t o3l_find_result(const o3l_schema *op, const char *name);

/* Called on the calling thread about every 20 ms of a long call, with the op's progress. Returning
 * anything but 0 cancels the call. */
typedef int (*o3l_watcher)(void *context, int64_t done, int64_t total);

/* Validates the arguments and runs the op. Those that are NULL or past `arg_count` take their
 * defaults. Arrays may have any strides and alignment, and their `size` is ignored. A str needs
 * its `length`. A handle is passed as o3l_result gave it. `watcher` may be NULL. */
O3L_EXPORT int o3l_run(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
                       o3l_watcher watcher, void *context, o3l_results **results);

/* Asked on the calling thread for each array that the op makes, with its dtype, shape and size set.
 * It returns room for the elements, aligned for them, or NULL to leave the array to the runtime.
 * `is_final` is 0 if the op may yet cut the array to fewer rows, which stay where they are. */
typedef void *(*o3l_buffer_source)(void *context, int32_t result, const o3l_array *array,
                                   int is_final);

/* o3l_run, with the op writing straight into the buffers that `source` gives. They stay the
 * caller's, and hold anything after a failure. */
O3L_EXPORT int o3l_run_into(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
                            o3l_buffer_source source, o3l_watcher watcher, void *context,
                            o3l_results **results);

/* NULL past the last. Arrays, text and handles live until the results are freed. */
O3L_EXPORT const o3l_value *o3l_result(const o3l_results *results, int32_t index);
O3L_EXPORT void o3l_free_results(o3l_results *results);

/* Sizes and shapes without running, for a host that traces a program before it has the data.
 *
 * The arguments are as for o3l_run, but an array needs no data, and a length that is not known may
 * be any negative number. Such a "symbol" fits every axis, and comes back as it was given, so a
 * host can number its own unknown lengths from -2 down. An int, float or bool that is not known
 * has the kind O3L_UNKNOWN. All that can be checked without contents is checked. */
enum { O3L_UNKNOWN = -1 };
typedef struct o3l_binding o3l_binding;

/* Of a result that is an array or a handle, or of each item of a list of them. */
typedef struct o3l_type {
    o3l_dtype dtype; /* 0 if the contract leaves it open */
    int32_t rank;    /* O3L_UNKNOWN likewise */
    /* Each is a length, a symbol from a group of axes, or O3L_UNKNOWN. */
    const int64_t *shape;
    /* Each axis as the contract has it, such as "Q + 1". NULL for `_`, for an axis of a group, and
     * where it is not known which of two shapes applies. */
    const char *const *formulas;
} o3l_type;

/* One of the contract's sizes. */
typedef struct o3l_size {
    const char *name;
    int64_t length;      /* its value, a symbol or O3L_UNKNOWN; for a group, the product */
    int64_t offset;      /* with a symbol, the size is that less this */
    int64_t at_most;     /* from the contract's `bound` clauses, or O3L_UNKNOWN */
    const int64_t *axes; /* of a group */
    int32_t rank;        /* O3L_UNKNOWN unless it is a group that an argument gives */
    int32_t run_decides; /* it has a star in a result */
} o3l_size;

O3L_EXPORT int o3l_bind(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
                        o3l_binding **binding);
/* NULL past the last. They live until the binding is freed. */
O3L_EXPORT const o3l_type *o3l_bound_result(const o3l_binding *binding, int32_t index);
O3L_EXPORT const o3l_size *o3l_bound_size(const o3l_binding *binding, int32_t index);
/* The dtype in which the op would get that argument: its type variable's if it has one, else that
 * of the converted array, else 0. */
O3L_EXPORT o3l_dtype o3l_bound_dtype(const o3l_binding *binding, int32_t argument);
O3L_EXPORT void o3l_free_binding(o3l_binding *binding);

#define O3L_MAX_THREADS 1024
O3L_EXPORT int o3l_set_num_threads(int32_t count);
/* The same for tools that limit every pool for a while, and then put the old count back. A count
 * that was a default stays one, which a data loader's worker may still lower. */
O3L_EXPORT int o3l_limit_num_threads(int32_t count);
O3L_EXPORT int32_t o3l_get_num_threads(void);
O3L_EXPORT int32_t o3l_cpu_level(void);

#endif
