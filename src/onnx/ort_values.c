#include "ort_values.h"

ort_status *refusal(const ort_api *api, const char *who, const char *format, ...)
{
    char problem[800], message[1024];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    (void)snprintf(message, sizeof message, "%.200s: %s", who, problem);
    return api->CreateStatus(ORT_CODE_INVALID_ARGUMENT, message);
}

ort_status *last_failure(const ort_api *api, int status)
{
    int is_the_callers = status == O3L_BAD_VALUE || status == O3L_BAD_TYPE;
    return api->CreateStatus(is_the_callers ? ORT_CODE_INVALID_ARGUMENT : ORT_CODE_FAIL,
                             o3l_last_error());
}

o3l_dtype dtype_of_element(int64_t element)
{
    static const o3l_dtype dtypes[] = {
        [ORT_BOOL] = O3L_BOOL, [ORT_I8] = O3L_I8,   [ORT_I16] = O3L_I16,   [ORT_I32] = O3L_I32,
        [ORT_I64] = O3L_I64,   [ORT_U8] = O3L_U8,   [ORT_U16] = O3L_U16,   [ORT_U32] = O3L_U32,
        [ORT_U64] = O3L_U64,   [ORT_F16] = O3L_F16, [ORT_BF16] = O3L_BF16, [ORT_F32] = O3L_F32,
        [ORT_F64] = O3L_F64,   [ORT_C64] = O3L_C64, [ORT_C128] = O3L_C128};
    return (uint64_t)element < sizeof dtypes / sizeof *dtypes ? dtypes[element] : 0;
}

ort_status *view_tensor(const ort_api *api, const ort_value *tensor, struct tensor_view *view)
{
    view->array = (o3l_array){.shape = view->shape, .size = 1, .device_type = O3L_DEVICE_CPU};
    ort_type *type = NULL;
    int element = ORT_ANY;
    size_t rank = 0;
    ort_status *status = api->GetTensorTypeAndShape(tensor, &type);
    if (!status)
        status = api->GetTensorElementType(type, &element);
    if (!status)
        status = api->GetDimensionsCount(type, &rank);
    if (!status && rank <= O3L_MAX_RANK)
        status = api->GetDimensions(type, view->shape, rank);
    if (type)
        api->ReleaseTensorTypeAndShapeInfo(type);
    if (status || rank > O3L_MAX_RANK)
        return status;
    view->array.dtype = dtype_of_element(element);
    view->array.rank = (int32_t)rank;
    for (size_t axis = 0; axis < rank; axis++)
        view->array.size *= view->shape[axis];
    return api->GetTensorMutableData((ort_value *)tensor, &view->array.data);
}

int read_number(const o3l_array *array, int32_t kind, o3l_value *value)
{
    *value = (o3l_value){.kind = kind};
    if (array->size != 1)
        return 0;
    switch (array->dtype) {
    case O3L_BOOL:
        value->integer = *(const uint8_t *)array->data;
        return kind == O3L_KIND_BOOL;
    case O3L_I32:
    case O3L_I64:
        value->integer =
            array->dtype == O3L_I32 ? *(const int32_t *)array->data : *(const int64_t *)array->data;
        if (kind == O3L_KIND_FLOAT)
            *value = (o3l_value){.kind = kind, .real = (double)value->integer};
        return kind == O3L_KIND_INT || kind == O3L_KIND_FLOAT;
    case O3L_F32:
        value->real = *(const float *)array->data;
        return kind == O3L_KIND_FLOAT;
    case O3L_F64:
        value->real = *(const double *)array->data;
        return kind == O3L_KIND_FLOAT;
    default:
        return 0;
    }
}
