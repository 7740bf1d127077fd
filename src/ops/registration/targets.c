#include "targets.h"

#include <inttypes.h>

#include "core/neighbors/index.h"
#include "voxel_map.h"

static int open_index(o3l_call *call, struct surface *target, struct index *index,
                      const o3l_array *source)
{
    if (index->item_count != 1)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "target must be an Index of one cloud, but has %" PRId64 " batch items",
                        index->item_count);
    if (index->shape[1] != source->shape[1])
        return o3l_fail(call, O3L_BAD_VALUE,
                        "target must have %" PRId64 " coordinates, as source does, got %" PRId64,
                        source->shape[1], index->shape[1]);
    return surface_of_index(call, target, index);
}

int open_target(o3l_call *call, struct surface *target, struct index *index, struct voxel_map *map,
                const o3l_array *source)
{
    if (!index == !map)
        return o3l_fail(call, O3L_BAD_VALUE, "exactly one of index and map must be given");
    if (index)
        return open_index(call, target, index, source);
    if (map_enter_to_read(call, map) != O3L_OK)
        return O3L_FAILED;
    surface_of_map(target, map);
    int status = map_check_dims(call, map, "source", source);
    if (status != O3L_OK)
        map_leave(map);
    return status;
}

void close_target(struct voxel_map *map)
{
    if (map)
        map_leave(map);
}
