#ifndef CALL_MEMORY_H
#define CALL_MEMORY_H

#include <open3dlike/op.h>
#include <stdbool.h>

/* Whether the machine has this much on top of what the call holds. The system would
 * promise more, and then kill the process that touched it. */
bool memory_could_hold(const o3l_call *call, int64_t bytes);

/* An embedder's `allocate` and `shrink` for arrays in plain memory, which platform_free releases.
 */
struct product;
bool plain_allocate(void *context, struct product *product);
bool plain_shrink(void *context, struct product *product);

#endif
