/* A struct may grow only with a new ABI version. Add a block for it; never change one. */
#include <open3dlike/runtime.h>

#define SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type)

#if O3L_ABI_VERSION == 1
SIZE(o3l_array, 48);
SIZE(o3l_value, 24);
SIZE(o3l_call, 32);
SIZE(o3l_host, 80);
SIZE(o3l_op, 32);
SIZE(o3l_library, 16);
#elif O3L_ABI_VERSION == 2
SIZE(o3l_array, 48);
SIZE(o3l_value, 24);
SIZE(o3l_call, 32);
SIZE(o3l_host, 88);
SIZE(o3l_op, 168);
SIZE(o3l_family, 16);
SIZE(o3l_library, 24);
#else
#error "the sizes of this ABI version are not pinned"
#endif

_Static_assert(O3L_I8 == 0x10800 && O3L_I16 == 0x11000 && O3L_I32 == 0x12000 &&
                   O3L_I64 == 0x14000 && O3L_U8 == 0x10801 && O3L_U16 == 0x11001 &&
                   O3L_U32 == 0x12001 && O3L_U64 == 0x14001 && O3L_F16 == 0x11002 &&
                   O3L_F32 == 0x12002 && O3L_F64 == 0x14002 && O3L_C64 == 0x14005 &&
                   O3L_C128 == 0x18005 && O3L_BOOL == 0x10806 && O3L_BF16 == 0x11004,
               "dtypes");
