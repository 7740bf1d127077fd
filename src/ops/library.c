/* Each family lists its ops in its ops.h, and defines each as `const o3l_op <name>_op`. */
#include <open3dlike/op.h>

#include "boxes/ops.h"
#include "clusters/ops.h"
#include "conv/ops.h"
#include "ground/ops.h"
#include "normals/ops.h"
#include "ragged/ops.h"
#include "registration/ops.h"
#include "sampling/ops.h"
#include "search/ops.h"
#include "voxel/ops.h"

// clang-format off
#define FAMILIES(family)                                                                           \
    family("boxes", BOX_OPS)                                                                       \
    family("clusters", CLUSTER_OPS)                                                                \
    family("conv", CONV_OPS)                                                                       \
    family("ground", GROUND_OPS)                                                                   \
    family("normals", NORMAL_OPS)                                                                  \
    family("ragged", RAGGED_OPS)                                                                   \
    family("registration", REGISTRATION_OPS)                                                       \
    family("sampling", SAMPLING_OPS)                                                               \
    family("search", SEARCH_OPS)                                                                   \
    family("voxel", VOXEL_OPS)
// clang-format on

#define DECLARATION(name) extern const o3l_op name##_op;
#define DECLARATIONS(family, OPS) OPS(DECLARATION)
#define ADDRESS(name) &name##_op,
#define ADDRESSES(family, OPS) OPS(ADDRESS)
#define ONE(name) 1,
#define HEADING(family, OPS) &(const o3l_family){family, sizeof (char[]){OPS(ONE)}},

FAMILIES(DECLARATIONS)
static const o3l_family *const families[] = {FAMILIES(HEADING) NULL};
O3L_LIBRARY_IN_FAMILIES(families, FAMILIES(ADDRESSES))
