/* Any array-like object as an o3l_array. The runtime makes the copies that strides or dtypes need.
 */
#include "extension.h"

o3l_dtype dtype_from_numpy(const PyArray_Descr *descr)
{
    static const o3l_dtype by_number[NPY_HALF + 1] = {
        [NPY_BOOL] = O3L_BOOL,    [NPY_BYTE] = O3L_I8,       [NPY_UBYTE] = O3L_U8,
        [NPY_SHORT] = O3L_I16,    [NPY_USHORT] = O3L_U16,    [NPY_INT] = O3L_I32,
        [NPY_UINT] = O3L_U32,     [NPY_LONG] = O3L_I64,      [NPY_ULONG] = O3L_U64,
        [NPY_LONGLONG] = O3L_I64, [NPY_ULONGLONG] = O3L_U64, [NPY_HALF] = O3L_F16,
        [NPY_FLOAT] = O3L_F32,    [NPY_DOUBLE] = O3L_F64,    [NPY_CFLOAT] = O3L_C64,
        [NPY_CDOUBLE] = O3L_C128,
    };
    _Static_assert(sizeof(long) == 8, "only LP64 platforms are supported");
    return descr->type_num >= 0 && descr->type_num <= NPY_HALF ? by_number[descr->type_num] : 0;
}

int dtype_to_numpy(o3l_dtype dtype)
{
    /* In the order of dtype_at. */
    static const int numbers[DTYPE_COUNT] = {
        NPY_BOOL,   NPY_UINT8, NPY_INT8, NPY_UINT16, NPY_INT16,  NPY_UINT32, NPY_INT32,
        NPY_UINT64, NPY_INT64, NPY_HALF, NPY_FLOAT,  NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE};
    return numbers[__builtin_ctz(dtype_bit(dtype))];
}

/* NumPy drops the masks of arrays inside a list, so look `depth` levels down. */
static int has_masked(PyObject *is_masked, PyObject *object, int depth)
{
    if (PyArray_Check(object) && !PyArray_CheckExact(object)) {
        PyObject *answer = PyObject_CallOneArg(is_masked, object);
        int masked = answer ? PyObject_IsTrue(answer) : -1;
        Py_XDECREF(answer);
        return masked;
    }
    if (depth == 0 || !(PyList_Check(object) || PyTuple_Check(object)))
        return 0;
    PyObject *items = PySequence_Tuple(object);
    int masked = items ? 0 : -1;
    for (Py_ssize_t i = 0; !masked && i < PyTuple_GET_SIZE(items); i++)
        masked = has_masked(is_masked, PyTuple_GET_ITEM(items, i), depth - 1);
    Py_XDECREF(items);
    return masked;
}

static int refuse_masked_within(struct python_call *call, struct place place, PyObject *object,
                                int depth)
{
    PyObject *is_masked = if_imported("numpy.ma", "is_masked");
    int masked = is_masked ? has_masked(is_masked, object, depth) : 0;
    Py_XDECREF(is_masked);
    if (masked > 0)
        raise_about(call, place, call->op->base.state->op_error,
                    "has masked entries; remove or fill them first");
    return masked ? -1 : 0;
}

int refuse_masked(struct python_call *call, struct place place, PyObject *object)
{
    return PyArray_CheckExact(object) ? 0 : refuse_masked_within(call, place, object, 0);
}

static bool has_whole_strides(PyArrayObject *ndarray, int64_t item)
{
    for (int axis = 0; axis < PyArray_NDIM(ndarray); axis++)
        if (PyArray_STRIDE(ndarray, axis) % item)
            return false;
    return true;
}

/* For an array in native order whose strides are whole elements. Something else keeps it alive. */
static inline int view_plain(struct python_call *call, PyArrayObject *ndarray, o3l_dtype dtype,
                             o3l_value *value)
{
    /* Our own copy of the shape, which another thread could reassign. */
    int rank = PyArray_NDIM(ndarray);
    o3l_array *array = frame_take(&call->frame, sizeof *array + (size_t)rank * sizeof(int64_t));
    if (!(value->array = array))
        return raise_failure(call);
    int64_t *shape = (int64_t *)(array + 1), size = 1;
    for (int axis = 0; axis < rank; axis++)
        size *= shape[axis] = PyArray_DIM(ndarray, axis);
    *array = (o3l_array){PyArray_DATA(ndarray), shape, NULL, size, rank, dtype, O3L_DEVICE_CPU, 0};
    return 0;
}

static int view_ndarray(struct python_call *call, struct place place, PyArrayObject *ndarray,
                        o3l_value *value)
{
    o3l_dtype dtype = dtype_from_numpy(PyArray_DESCR(ndarray));
    if (!dtype)
        return raise_about(call, place, call->op->base.state->op_error, "has the unusable dtype %S",
                           PyArray_DESCR(ndarray));
    int64_t item = o3l_item_bytes(dtype);
    if (!PyArray_ISNOTSWAPPED(ndarray) || !has_whole_strides(ndarray, item)) {
        ndarray = (PyArrayObject *)PyArray_FromArray(
            ndarray, PyArray_DescrFromType(dtype_to_numpy(dtype)),
            NPY_ARRAY_CARRAY | NPY_ARRAY_ENSURECOPY | NPY_ARRAY_ENSUREARRAY);
        if (keep_for_call(call, (PyObject *)ndarray) < 0)
            return -1;
    }
    if (view_plain(call, ndarray, dtype, value) < 0)
        return -1;
    o3l_array *array = (o3l_array *)value->array;
    int64_t *strides = frame_take(&call->frame, (size_t)array->rank * sizeof *strides);
    for (int axis = 0; strides && axis < array->rank; axis++)
        strides[axis] = PyArray_STRIDE(ndarray, axis) / item;
    array->strides = strides;
    return strides && admit_array(&call->frame, place, array) == O3L_OK ? 0 : raise_failure(call);
}

/* Python's floats have no dtype of their own, so an op that only has float32 may round them. */
static PyObject *round_literals(struct place place, PyObject *ndarray)
{
    dtype_set allowed = place.parameter->rule.dtypes;
    if (PyArray_TYPE((PyArrayObject *)ndarray) != NPY_FLOAT64 || allowed & dtype_bit(O3L_F64) ||
        !(allowed & dtype_bit(O3L_F32)))
        return Py_NewRef(ndarray);
    return PyArray_Cast((PyArrayObject *)ndarray, NPY_FLOAT32);
}

static int convert_foreign(struct python_call *call, struct place place, PyObject *object,
                           o3l_value *value)
{
    bool is_nested = PyList_Check(object) || PyTuple_Check(object);
    bool is_literal = is_nested || PyFloat_CheckExact(object) || PyLong_CheckExact(object);
    if (object == Py_None || PyUnicode_Check(object) || PyBytes_Check(object))
        return raise_wrong_kind(call, place, "an array", object);
    if (!is_literal) {
        int is_tensor = is_from_torch(call, object, TORCH_TENSOR);
        if (is_tensor)
            return is_tensor < 0 ? -1 : convert_tensor(call, place, object, value);
        if (PyObject_HasAttrString(object, "__dlpack__") &&
            !PyObject_HasAttrString(object, "__array__"))
            return convert_dlpack(call, place, object, value);
    }
    PyObject *converted = PyArray_FromAny(object, NULL, 0, 0, 0, NULL);
    if (!converted)
        return raise_unconvertible(call, place, "an array");
    if (keep_for_call(call, converted) < 0)
        return -1;
    int rank = PyArray_NDIM((PyArrayObject *)converted);
    if (!is_literal && !rank && PyArray_ISOBJECT((PyArrayObject *)converted))
        return raise_wrong_kind(call, place, "an array", object);
    if (refuse_masked_within(call, place, is_nested ? object : converted, rank) < 0)
        return -1;
    if (is_literal && keep_for_call(call, converted = round_literals(place, converted)) < 0)
        return -1;
    return view_ndarray(call, place, (PyArrayObject *)converted, value);
}

__attribute__((noinline)) static int convert_unusual(struct python_call *call, struct place place,
                                                     PyObject *object, o3l_value *value)
{
    if (!PyArray_Check(object))
        return convert_foreign(call, place, object, value);
    if (refuse_masked(call, place, object) < 0)
        return -1;
    return view_ndarray(call, place, (PyArrayObject *)object, value);
}

int convert_to_array(struct python_call *call, struct place place, PyObject *object,
                     o3l_value *value)
{
    PyArrayObject *ndarray = (PyArrayObject *)object;
    o3l_dtype dtype = PyArray_CheckExact(object) ? dtype_from_numpy(PyArray_DESCR(ndarray)) : 0;
    if (dtype && PyArray_IS_C_CONTIGUOUS(ndarray) && PyArray_ISNOTSWAPPED(ndarray) &&
        PyArray_NDIM(ndarray) <= O3L_MAX_RANK)
        return view_plain(call, ndarray, dtype, value);
    return convert_unusual(call, place, object, value);
}
