/* Compiles only if src/xla/ffi.h agrees with jaxlib's header. */
#include <xla/ffi/api/c_api.h>

#include "ffi.h"

#define SAME(ours, field, theirs, their_field)                                                     \
    _Static_assert(offsetof(struct ours, field) == offsetof(struct theirs, their_field) &&         \
                       sizeof(((struct ours *)0)->field) ==                                        \
                           sizeof(((struct theirs *)0)->their_field),                              \
                   #ours "." #field)
#define EQUAL(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define SAME_DTYPE(name) EQUAL(FFI_##name, XLA_FFI_DataType_##name)

EQUAL(FFI_MAJOR_VERSION, XLA_FFI_API_MAJOR);
_Static_assert(FFI_MINOR_VERSION <= XLA_FFI_API_MINOR, "version");
EQUAL(FFI_METADATA_EXTENSION, XLA_FFI_Extension_Metadata);
EQUAL(FFI_ARRAY_ATTRIBUTE, XLA_FFI_AttrType_ARRAY);
EQUAL(FFI_STRING_ATTRIBUTE, XLA_FFI_AttrType_STRING);
EQUAL(FFI_INVALID_ARGUMENT, XLA_FFI_Error_Code_INVALID_ARGUMENT);
EQUAL(FFI_RESOURCE_EXHAUSTED, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED);
EQUAL(FFI_INTERNAL, XLA_FFI_Error_Code_INTERNAL);
SAME_DTYPE(PRED);
SAME_DTYPE(S8);
SAME_DTYPE(S16);
SAME_DTYPE(S32);
SAME_DTYPE(S64);
SAME_DTYPE(U8);
SAME_DTYPE(U16);
SAME_DTYPE(U32);
SAME_DTYPE(U64);
SAME_DTYPE(F16);
SAME_DTYPE(F32);
SAME_DTYPE(F64);
SAME_DTYPE(C64);
SAME_DTYPE(BF16);
SAME_DTYPE(C128);

SAME(ffi_extension, type, XLA_FFI_Extension_Base, type);
SAME(ffi_extension, next, XLA_FFI_Extension_Base, next);
SAME(ffi_version, header.struct_size, XLA_FFI_Api_Version, struct_size);
SAME(ffi_version, major, XLA_FFI_Api_Version, major_version);
SAME(ffi_version, minor, XLA_FFI_Api_Version, minor_version);
SAME(ffi_metadata, version, XLA_FFI_Metadata, api_version);
SAME(ffi_metadata, traits, XLA_FFI_Metadata, traits);
SAME(ffi_metadata_extension, metadata, XLA_FFI_Metadata_Extension, metadata);
SAME(ffi_error_request, header.struct_size, XLA_FFI_Error_Create_Args, struct_size);
SAME(ffi_error_request, header.extensions, XLA_FFI_Error_Create_Args, extension_start);
SAME(ffi_error_request, message, XLA_FFI_Error_Create_Args, message);
SAME(ffi_error_request, code, XLA_FFI_Error_Create_Args, errc);
SAME(ffi_api, create_error, XLA_FFI_Api, XLA_FFI_Error_Create);
SAME(ffi_buffer, dtype, XLA_FFI_Buffer, dtype);
SAME(ffi_buffer, data, XLA_FFI_Buffer, data);
SAME(ffi_buffer, rank, XLA_FFI_Buffer, rank);
SAME(ffi_buffer, shape, XLA_FFI_Buffer, dims);
SAME(ffi_buffers, count, XLA_FFI_Args, size);
SAME(ffi_buffers, items, XLA_FFI_Args, args);
SAME(ffi_buffers, count, XLA_FFI_Rets, size);
SAME(ffi_buffers, items, XLA_FFI_Rets, rets);
SAME(ffi_text, data, XLA_FFI_ByteSpan, ptr);
SAME(ffi_text, length, XLA_FFI_ByteSpan, len);
SAME(ffi_array, dtype, XLA_FFI_Array, dtype);
SAME(ffi_array, length, XLA_FFI_Array, size);
SAME(ffi_array, data, XLA_FFI_Array, data);
SAME(ffi_attributes, count, XLA_FFI_Attrs, size);
SAME(ffi_attributes, kinds, XLA_FFI_Attrs, types);
SAME(ffi_attributes, items, XLA_FFI_Attrs, attrs);
SAME(ffi_frame, header.extensions, XLA_FFI_CallFrame, extension_start);
SAME(ffi_frame, api, XLA_FFI_CallFrame, api);
SAME(ffi_frame, operands, XLA_FFI_CallFrame, args);
SAME(ffi_frame, results, XLA_FFI_CallFrame, rets);
SAME(ffi_frame, attributes, XLA_FFI_CallFrame, attrs);
