/* The part of XLA's foreign function interface that we use, so that the wheel builds without
 * jaxlib. tests/native/xla_layout.c holds it to the real xla/ffi/api/c_api.h. */
#ifndef XLA_FFI_H
#define XLA_FFI_H

#include <stddef.h>
#include <stdint.h>

/* The oldest, which every XLA so far accepts. */
enum { FFI_MAJOR_VERSION = 0, FFI_MINOR_VERSION = 1 };

enum { FFI_METADATA_EXTENSION = 1 };
enum { FFI_ARRAY_ATTRIBUTE = 1, FFI_STRING_ATTRIBUTE = 4 };
enum { FFI_INVALID_ARGUMENT = 3, FFI_RESOURCE_EXHAUSTED = 8, FFI_INTERNAL = 13 };

enum {
    FFI_PRED = 1,
    FFI_S8 = 2,
    FFI_S16 = 3,
    FFI_S32 = 4,
    FFI_S64 = 5,
    FFI_U8 = 6,
    FFI_U16 = 7,
    FFI_U32 = 8,
    FFI_U64 = 9,
    FFI_F16 = 10,
    FFI_F32 = 11,
    FFI_F64 = 12,
    FFI_C64 = 15,
    FFI_BF16 = 16,
    FFI_C128 = 18
};

struct ffi_extension {
    size_t struct_size;
    int32_t type;
    struct ffi_extension *next;
};

/* Most structs begin with this. */
struct ffi_header {
    size_t struct_size;
    struct ffi_extension *extensions;
};

struct ffi_version {
    struct ffi_header header;
    int32_t major, minor;
};

struct ffi_metadata {
    size_t struct_size;
    struct ffi_version version;
    uint32_t traits;
};

struct ffi_metadata_extension {
    struct ffi_extension base;
    struct ffi_metadata *metadata;
};

struct ffi_error_request {
    struct ffi_header header;
    const char *message;
    int32_t code;
};

struct ffi_api {
    struct ffi_header header;
    struct ffi_version version;
    const void *internal;
    void *(*create_error)(struct ffi_error_request *request);
};

struct ffi_buffer {
    struct ffi_header header;
    int32_t dtype;
    void *data;
    int64_t rank;
    const int64_t *shape;
};

/* Operands, or results. */
struct ffi_buffers {
    struct ffi_header header;
    int64_t count;
    const int32_t *kinds;
    const struct ffi_buffer *const *items;
};

struct ffi_text {
    const char *data; /* with no zero at its end */
    size_t length;
};

struct ffi_array {
    int32_t dtype;
    size_t length;
    const void *data;
};

/* Sorted by name. */
struct ffi_attributes {
    struct ffi_header header;
    int64_t count;
    const int32_t *kinds;
    const struct ffi_text *const *names;
    const void *const *items;
};

struct ffi_frame {
    struct ffi_header header;
    const struct ffi_api *api;
    void *context;
    int32_t stage;
    struct ffi_buffers operands, results;
    struct ffi_attributes attributes;
};

#endif
