/* The targets that outlive a call, for the ops that take one in place of an array. */
#ifndef TARGETS_H
#define TARGETS_H

#include "surface.h"

#define KEPT_TARGET "Handle(Index)? index, Handle(VoxelMap)? map"
#define KEPT_TARGET_CONTRACT                                                                       \
    "U: f32 | f64\n"                                                                               \
    "index: U[M, E, B]\n"                                                                          \
    "internal\n"
#define KEPT_TARGET_DOC                                                                            \
    "@param index The target, from `index_build`. Give it or a map.\n"                             \
    "@param map The target, from `voxel_map_create`.\n"

/* If it succeeds, close_target must follow. */
int open_target(o3l_call *call, struct surface *target, struct index *index, struct voxel_map *map,
                const o3l_array *source);
void close_target(struct voxel_map *map);

#endif
