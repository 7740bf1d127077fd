/* Each family lists its ops in its ops.h, and defines each as `const o3l_op <name>_op`. */
#include <open3dlike/op.h>

#include "boxes/ops.h"
#include "conv/ops.h"
#include "ragged/ops.h"
#include "sampling/ops.h"
#include "search/ops.h"
#include "voxel/ops.h"

#define ALL_OPS(op)                                                                                \
    BOX_OPS(op) CONV_OPS(op) RAGGED_OPS(op) SAMPLING_OPS(op) SEARCH_OPS(op) VOXEL_OPS(op)
#define DECLARATION(name) extern const o3l_op name##_op;
#define ADDRESS(name) &name##_op,

ALL_OPS(DECLARATION)
O3L_LIBRARY(ALL_OPS(ADDRESS))
