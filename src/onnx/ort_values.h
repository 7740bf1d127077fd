/* ONNX Runtime's tensors and errors, as the runtime's arrays, numbers and messages. */
#ifndef ORT_VALUES_H
#define ORT_VALUES_H

#include <open3dlike/runtime.h>

#include "ort_api.h"

/* An error whose message starts with `who`. */
O3L_PRINTF(3) ort_status *refusal(const ort_api *api, const char *who, const char *format, ...);
/* The error for a status of runtime.h, with its message. */
ort_status *last_failure(const ort_api *api, int status);

/* 0 for an element type that no op takes, such as text. */
o3l_dtype dtype_of_element(int64_t element);

struct tensor_view {
    o3l_array array; /* Its dtype is 0 if no op could take the tensor. */
    int64_t shape[O3L_MAX_RANK];
};
ort_status *view_tensor(const ort_api *api, const ort_value *tensor, struct tensor_view *view);

/* Makes `value` the int, float or bool that an array of one element holds. 0 if it holds none. */
int read_number(const o3l_array *array, int32_t kind, o3l_value *value);

#endif
