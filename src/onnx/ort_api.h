/* The few parts of ONNX Runtime's C API, version 16, that this host uses. Its tables only grow, so
 * each function keeps its place. tests/native/ort_layout.c holds all this to the real header. */
#ifndef ORT_API_H
#define ORT_API_H

#include <stddef.h>
#include <stdint.h>

enum { ORT_VERSION = 16 };
enum { ORT_CODE_FAIL = 1, ORT_CODE_INVALID_ARGUMENT = 2 };
enum { ORT_VARIADIC = 2, ORT_DEFAULT_MEMORY = 0 };

/* The numbers of ONNX's TensorProto. */
enum {
    ORT_ANY = 0,
    ORT_F32 = 1,
    ORT_U8 = 2,
    ORT_I8 = 3,
    ORT_U16 = 4,
    ORT_I16 = 5,
    ORT_I32 = 6,
    ORT_I64 = 7,
    ORT_BOOL = 9,
    ORT_F16 = 10,
    ORT_F64 = 11,
    ORT_U32 = 12,
    ORT_U64 = 13,
    ORT_C64 = 14,
    ORT_C128 = 15,
    ORT_BF16 = 16
};

typedef struct OrtStatus ort_status; /* NULL is success. Whoever gets one frees or returns it. */
typedef struct OrtValue ort_value;
typedef struct OrtTensorTypeAndShapeInfo ort_type;
typedef struct OrtAllocator ort_allocator;
typedef struct OrtSessionOptions ort_options;
typedef struct OrtCustomOpDomain ort_domain;
typedef struct OrtKernelInfo ort_info;
typedef struct OrtKernelContext ort_context;
typedef struct ort_op ort_op;

#define ORT_UNUSED(first, last) void (*unused_##first[(last) - (first) + 1])(void)

typedef struct ort_api {
    ort_status *(*CreateStatus)(int code, const char *message);
    ORT_UNUSED(1, 25);
    ort_status *(*CreateCustomOpDomain)(const char *name, ort_domain **domain);
    ort_status *(*CustomOpDomain_Add)(ort_domain *domain, const ort_op *op);
    ort_status *(*AddCustomOpDomain)(ort_options *options, ort_domain *domain);
    ORT_UNUSED(29, 50);
    ort_status *(*GetTensorMutableData)(ort_value *value, void **data);
    ORT_UNUSED(52, 59);
    ort_status *(*GetTensorElementType)(const ort_type *type, int *element);
    ort_status *(*GetDimensionsCount)(const ort_type *type, size_t *rank);
    ort_status *(*GetDimensions)(const ort_type *type, int64_t *shape, size_t rank);
    ORT_UNUSED(63, 64);
    ort_status *(*GetTensorTypeAndShape)(const ort_value *value, ort_type **type);
    ORT_UNUSED(66, 77);
    ort_status *(*GetAllocatorWithDefaultOptions)(ort_allocator **allocator);
    ORT_UNUSED(79, 85);
    ort_status *(*KernelInfoGetAttribute_int64)(const ort_info *info, const char *name,
                                                int64_t *number);
    /* With no `text`, it tells the bytes that are needed, the zero included. */
    ort_status *(*KernelInfoGetAttribute_string)(const ort_info *info, const char *name, char *text,
                                                 size_t *bytes);
    ORT_UNUSED(88, 89);
    ort_status *(*KernelContext_GetInput)(const ort_context *context, size_t index,
                                          const ort_value **value);
    /* The first call allocates the output. A later one must give the same shape. */
    ort_status *(*KernelContext_GetOutput)(ort_context *context, size_t index, const int64_t *shape,
                                           size_t rank, ort_value **value);
    ORT_UNUSED(92, 95);
    void (*ReleaseValue)(ort_value *value);
    ORT_UNUSED(97, 98);
    void (*ReleaseTensorTypeAndShapeInfo)(ort_type *type);
    ORT_UNUSED(100, 100);
    void (*ReleaseCustomOpDomain)(ort_domain *domain);
    ORT_UNUSED(102, 229);
    ort_status *(*KernelInfo_GetInputCount)(const ort_info *info, size_t *count);
    ort_status *(*KernelInfo_GetOutputCount)(const ort_info *info, size_t *count);
    ORT_UNUSED(232, 235);
    ort_status *(*KernelInfoGetAttribute_tensor)(const ort_info *info, const char *name,
                                                 ort_allocator *allocator, ort_value **value);
    ort_status *(*HasSessionConfigEntry)(const ort_options *options, const char *key, int *has);
    /* Its `text` and `bytes` work as for an attribute. */
    ort_status *(*GetSessionConfigEntry)(const ort_options *options, const char *key, char *text,
                                         size_t *bytes);
} ort_api;

typedef struct ort_api_base {
    const ort_api *(*GetApi)(uint32_t version); /* NULL if the runtime is older */
} ort_api_base;

struct ort_op {
    uint32_t version;
    void (*CreateKernel)(void); /* With this and KernelCompute NULL, their V2 forms are called. */
    const char *(*GetName)(const ort_op *op);
    const char *(*GetExecutionProviderType)(const ort_op *op);
    int (*GetInputType)(const ort_op *op, size_t index);
    size_t (*GetInputTypeCount)(const ort_op *op);
    int (*GetOutputType)(const ort_op *op, size_t index);
    size_t (*GetOutputTypeCount)(const ort_op *op);
    void (*KernelCompute)(void);
    void (*KernelDestroy)(void *kernel);
    int (*GetInputCharacteristic)(const ort_op *op, size_t index);
    int (*GetOutputCharacteristic)(const ort_op *op, size_t index);
    int (*GetInputMemoryType)(const ort_op *op, size_t index);
    int (*GetVariadicInputMinArity)(const ort_op *op);
    int (*GetVariadicInputHomogeneity)(const ort_op *op);
    int (*GetVariadicOutputMinArity)(const ort_op *op);
    int (*GetVariadicOutputHomogeneity)(const ort_op *op);
    ort_status *(*CreateKernelV2)(const ort_op *op, const ort_api *api, const ort_info *info,
                                  void **kernel);
    ort_status *(*KernelComputeV2)(void *kernel, ort_context *context);
    /* Some releases look at the next fields whatever the version says, and accept NULL. */
    ORT_UNUSED(19, 31);
};

#endif
