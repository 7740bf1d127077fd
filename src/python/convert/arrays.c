#include "convert/arrays.h"

#include "convert/convert.h"
#include "hooks.h"
#include "lookup.h"

static bool has_whole_strides(PyArrayObject *ndarray, int64_t item)
{
    for (int axis = 0; axis < PyArray_NDIM(ndarray); axis++)
        if (PyArray_STRIDE(ndarray, axis) % item)
            return false;
    return true;
}

COLD static int refuse_dtype(struct python_call *call, struct place place, PyArray_Descr *descr)
{
    PyObject *advice =
        call_hook(hooks_of(call->op)->advice_for_dtype, "(sO)", place.parameter->name, descr);
    if (advice)
        raise_about(call, place, call->op->base.state->op_error, "has the unusable dtype %S%S",
                    descr, advice);
    Py_XDECREF(advice);
    return -1;
}

static int view_ndarray(struct python_call *call, struct place place, PyArrayObject *ndarray,
                        o3l_value *value)
{
    o3l_dtype dtype = dtype_from_numpy(PyArray_DESCR(ndarray));
    if (!dtype)
        return refuse_dtype(call, place, PyArray_DESCR(ndarray));
    int64_t item = o3l_item_bytes(dtype);
    if (!PyArray_ISNOTSWAPPED(ndarray) || !has_whole_strides(ndarray, item)) {
        ndarray = (PyArrayObject *)PyArray_FromArray(
            ndarray, PyArray_DescrNewByteorder(PyArray_DESCR(ndarray), NPY_NATIVE),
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

/* 1, 0 or -1. */
static int offers_only_dlpack(PyObject *object)
{
    int has_dlpack = has_attribute(object, "__dlpack__");
    if (has_dlpack <= 0)
        return has_dlpack;
    int has_array = has_attribute(object, "__array__");
    return has_array < 0 ? -1 : !has_array;
}

static int convert_foreign(struct python_call *call, struct place place, PyObject *object,
                           o3l_value *value)
{
    PyObject *source = object;
    bool is_literal = PyList_Check(object) || PyTuple_Check(object) || PyFloat_CheckExact(object) ||
                      PyLong_CheckExact(object);
    if (object == Py_None || PyUnicode_Check(object) || PyBytes_Check(object))
        return raise_wrong_kind(call, place, "an array", object);
    if (!is_literal) {
        if (notice_host(call, object) < 0)
            return -1;
        if (is_tensor(call, object))
            return convert_tensor(call, place, object, value);
        int is_dlpack = offers_only_dlpack(object);
        if (is_dlpack)
            return is_dlpack < 0 ? -1 : convert_dlpack(call, place, object, value);
        source = call_hook(hooks_of(call->op)->unwrap, "(O)", object);
        if (keep_for_call(call, source) < 0)
            return raise_unconvertible(call, place, "an array");
    }
    PyObject *converted = PyArray_FromAny(source, NULL, 0, 0, 0, NULL);
    if (!converted)
        return raise_unconvertible(call, place, "an array");
    if (keep_for_call(call, converted) < 0)
        return -1;
    int rank = PyArray_NDIM((PyArrayObject *)converted);
    if (!is_literal && !rank && PyArray_ISOBJECT((PyArrayObject *)converted))
        return raise_wrong_kind(call, place, "an array", object);
    if (refuse_masked(call, place, source, rank) < 0)
        return -1;
    if (is_literal && keep_for_call(call, converted = round_literals(place, converted)) < 0)
        return -1;
    return view_ndarray(call, place, (PyArrayObject *)converted, value);
}

/* Such as a radius. Making an ndarray of it would be much of a tiny call. */
static int view_float(struct python_call *call, double number, o3l_value *value)
{
    static const int64_t no_axes[1];
    struct {
        o3l_array array;
        double number;
    } *made = frame_take(&call->frame, sizeof *made);
    if (!made)
        return raise_failure(call);
    made->number = number;
    made->array = (o3l_array){.data = &made->number,
                              .shape = no_axes,
                              .size = 1,
                              .dtype = O3L_F64,
                              .device_type = O3L_DEVICE_CPU};
    value->array = &made->array;
    return 0;
}

int convert_unusual_array(struct python_call *call, struct place place, PyObject *object,
                          o3l_value *value)
{
    if (PyFloat_CheckExact(object) && place.parameter->rule.dtypes & dtype_bit(O3L_F64))
        return view_float(call, PyFloat_AS_DOUBLE(object), value);
    if (!PyArray_Check(object))
        return convert_foreign(call, place, object, value);
    if (refuse_masked(call, place, object, 0) < 0)
        return -1;
    return view_ndarray(call, place, (PyArrayObject *)object, value);
}
