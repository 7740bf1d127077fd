#ifndef ZEROS_H
#define ZEROS_H

#include <open3dlike/op.h>
#include <string.h>

static inline int zero_piece(o3l_call *call, void *data, int64_t begin, int64_t end)
{
    (void)call;
    memset((char *)data + begin, 0, (size_t)(end - begin));
    return O3L_OK;
}

/* In pieces, so that a huge result can be cancelled. */
static inline int fill_with_zeros(o3l_call *call, void *data, int64_t bytes)
{
    return o3l_parallel_for(call, bytes, 1 << 21, zero_piece, data);
}

#endif
