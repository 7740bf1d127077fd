/* Compiled libraries depend on each of these numbers. To change one takes a new ABI version. */
#include <open3dlike/runtime.h>

#define AT(type, field, offset) _Static_assert(offsetof(type, field) == (offset), #type "." #field)
#define SIZE(type, bytes) _Static_assert(sizeof(type) == (bytes), #type)

_Static_assert(O3L_ABI_VERSION == 2, "the version that these numbers are for");

SIZE(o3l_array, 48);
SIZE(o3l_value, 24);
SIZE(o3l_call, 32);
SIZE(o3l_host, 88);
SIZE(o3l_op, 168);
SIZE(o3l_family, 16);
SIZE(o3l_library, 24);

AT(o3l_array, data, 0);
AT(o3l_array, shape, 8);
AT(o3l_array, strides, 16);
AT(o3l_array, size, 24);
AT(o3l_array, rank, 32);
AT(o3l_array, dtype, 36);
AT(o3l_array, device_type, 40);
AT(o3l_array, device_id, 44);
AT(o3l_value, kind, 0);
AT(o3l_value, choice, 4);
AT(o3l_value, integer, 8);
AT(o3l_value, items, 8);
AT(o3l_value, length, 16);
AT(o3l_call, host, 0);
AT(o3l_call, args, 8);
AT(o3l_call, arg_count, 16);
AT(o3l_call, cpu_level, 20);
AT(o3l_call, worker, 24);
AT(o3l_call, worker_count, 28);
AT(o3l_host, output, 0);
AT(o3l_host, shrink, 8);
AT(o3l_host, emit, 16);
AT(o3l_host, emit_handle, 24);
AT(o3l_host, scratch, 32);
AT(o3l_host, mark, 40);
AT(o3l_host, release, 48);
AT(o3l_host, parallel_for, 56);
AT(o3l_host, progress, 64);
AT(o3l_host, fail, 72);
AT(o3l_op, signature, 0);
AT(o3l_op, contract, 8);
AT(o3l_op, doc, 16);
AT(o3l_op, run, 24);
AT(o3l_library, abi_version, 0);
AT(o3l_library, op_count, 4);
AT(o3l_library, ops, 8);
AT(o3l_host, could_hold, 80);
AT(o3l_op, names, 32);
AT(o3l_op, choices, 40);
AT(o3l_family, name, 0);
AT(o3l_family, op_count, 8);
AT(o3l_library, families, 16);

_Static_assert(O3L_KIND_NONE == 0 && O3L_KIND_ARRAY == 1 && O3L_KIND_INT == 2 &&
                   O3L_KIND_FLOAT == 3 && O3L_KIND_BOOL == 4 && O3L_KIND_STR == 5 &&
                   O3L_KIND_DTYPE == 6 && O3L_KIND_HANDLE == 7 && O3L_KIND_LIST == 8,
               "kinds");
_Static_assert(O3L_OK == 0 && O3L_FAILED == 1 && O3L_BAD_VALUE == 2 && O3L_BAD_TYPE == 3 &&
                   O3L_NO_MEMORY == 4 && O3L_CANCELLED == 5 && O3L_BAD_LIBRARY == 6,
               "statuses");
_Static_assert(O3L_CPU_BASELINE == 0 && O3L_CPU_AVX2 == 1 && O3L_CPU_AVX512 == 2, "levels");
_Static_assert(O3L_I8 == 0x10800 && O3L_I16 == 0x11000 && O3L_I32 == 0x12000 &&
                   O3L_I64 == 0x14000 && O3L_U8 == 0x10801 && O3L_U16 == 0x11001 &&
                   O3L_U32 == 0x12001 && O3L_U64 == 0x14001 && O3L_F16 == 0x11002 &&
                   O3L_F32 == 0x12002 && O3L_F64 == 0x14002 && O3L_C64 == 0x14005 &&
                   O3L_C128 == 0x18005 && O3L_BOOL == 0x10806 && O3L_BF16 == 0x11004,
               "dtypes");
