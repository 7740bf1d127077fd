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
/* The parsed declaration as JSON, for the caller to free(). NULL if out of memory. */
O3L_EXPORT char *o3l_describe(const o3l_schema *op);

/* Called on the calling thread about every 20 ms of a long call, with the op's progress. Returning
 * anything but 0 cancels the call. */
typedef int (*o3l_watcher)(void *context, int64_t done, int64_t total);

/* Validates the arguments and runs the op. Those that are NULL or past `arg_count` take their
 * defaults. Arrays may have any strides and alignment, and their `size` is ignored. A str needs
 * its `length`. A handle is passed as o3l_result gave it. `watcher` may be NULL. */
O3L_EXPORT int o3l_run(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
                       o3l_watcher watcher, void *context, o3l_results **results);
/* NULL past the last. Arrays, text and handles live until the results are freed. */
O3L_EXPORT const o3l_value *o3l_result(const o3l_results *results, int32_t index);
O3L_EXPORT void o3l_free_results(o3l_results *results);

#define O3L_MAX_THREADS 1024
O3L_EXPORT int o3l_set_num_threads(int32_t count);
/* The same for tools that limit every pool for a while, and then put the old count back. A count
 * that was a default stays one, which a data loader's worker may still lower. */
O3L_EXPORT int o3l_limit_num_threads(int32_t count);
O3L_EXPORT int32_t o3l_get_num_threads(void);
O3L_EXPORT int32_t o3l_cpu_level(void);

#endif
