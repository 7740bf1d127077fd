#include "call/memory.h"

#include "check/frame.h"
#include "platform/platform.h"

enum { ALWAYS_FITS = 64 << 20 };

bool memory_could_hold(const o3l_call *call, int64_t bytes)
{
    static _Atomic int64_t limit;
    if (bytes < ALWAYS_FITS)
        return true;
    if (!limit)
        limit = platform_memory_bytes();
    const struct worker *worker = (const struct worker *)call;
    return bytes <= limit - worker->frame->output_bytes - arena_mark(&worker->scratch);
}

static size_t bytes_of(const o3l_array *array)
{
    return (size_t)(array->size * o3l_item_bytes(array->dtype));
}

bool plain_allocate(void *context, struct product *product)
{
    (void)context;
    product->owner = product->array.data = platform_allocate(bytes_of(&product->array));
    return product->owner != NULL;
}

bool plain_shrink(void *context, struct product *product)
{
    (void)context;
    void *moved = platform_shrink(product->array.data, bytes_of(&product->array));
    if (moved)
        product->owner = product->array.data = moved;
    return moved != NULL;
}
