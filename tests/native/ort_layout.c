/* Holds src/onnx/ort_api.h to ONNX Runtime's own header. The test writes checks.inc, with a line
 * for each function that our header names. */
#include <onnxruntime_c_api.h>

#include "ort_api.h"

#define SAME_PLACE(ours, theirs, name)                                                             \
    _Static_assert(offsetof(ours, name) == offsetof(theirs, name), #name)
#define SAME_NUMBER(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
#define SAME_ELEMENT(ours, theirs) SAME_NUMBER(ORT_##ours, ONNX_TENSOR_ELEMENT_DATA_TYPE_##theirs)
#define SAME_TYPE(name)                                                                            \
    _Static_assert(__builtin_types_compatible_p(__typeof__(((ort_api *)0)->name),                  \
                                                __typeof__(((OrtApi *)0)->name)),                  \
                   #name)

#include "checks.inc"

_Static_assert(ORT_VERSION <= ORT_API_VERSION, "version");
_Static_assert(sizeof(ort_op) >= sizeof(OrtCustomOp), "fields that a runtime may look at");
_Static_assert(sizeof(ONNXTensorElementDataType) == sizeof(int) &&
                   sizeof(OrtErrorCode) == sizeof(int) && sizeof(OrtMemType) == sizeof(int) &&
                   sizeof(OrtCustomOpInputOutputCharacteristic) == sizeof(int),
               "enums");
SAME_PLACE(ort_op, OrtCustomOp, version);
SAME_NUMBER(ORT_CODE_FAIL, ORT_FAIL);
SAME_NUMBER(ORT_CODE_INVALID_ARGUMENT, ORT_INVALID_ARGUMENT);
SAME_NUMBER(ORT_VARIADIC, INPUT_OUTPUT_VARIADIC);
SAME_NUMBER(ORT_DEFAULT_MEMORY, OrtMemTypeDefault);
SAME_ELEMENT(ANY, UNDEFINED);
SAME_ELEMENT(BOOL, BOOL);
SAME_ELEMENT(I8, INT8);
SAME_ELEMENT(I16, INT16);
SAME_ELEMENT(I32, INT32);
SAME_ELEMENT(I64, INT64);
SAME_ELEMENT(U8, UINT8);
SAME_ELEMENT(U16, UINT16);
SAME_ELEMENT(U32, UINT32);
SAME_ELEMENT(U64, UINT64);
SAME_ELEMENT(F16, FLOAT16);
SAME_ELEMENT(BF16, BFLOAT16);
SAME_ELEMENT(F32, FLOAT);
SAME_ELEMENT(F64, DOUBLE);
SAME_ELEMENT(C64, COMPLEX64);
SAME_ELEMENT(C128, COMPLEX128);
