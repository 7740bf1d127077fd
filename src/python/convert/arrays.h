/* Any array-like object as an o3l_array. The runtime makes the copies that strides or dtypes need.
 * The usual case is inline, since it is much of a tiny call. */
#ifndef PYTHON_CONVERT_ARRAYS_H
#define PYTHON_CONVERT_ARRAYS_H

#include "convert/context.h"
#include "convert/dtypes.h"

int convert_unusual_array(struct python_call *call, struct place place, PyObject *object,
                          o3l_value *value);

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

static inline int convert_to_array(struct python_call *call, struct place place, PyObject *object,
                                   o3l_value *value)
{
    PyArrayObject *ndarray = (PyArrayObject *)object;
    o3l_dtype dtype = PyArray_CheckExact(object) ? dtype_from_numpy(PyArray_DESCR(ndarray)) : 0;
    if (dtype && PyArray_IS_C_CONTIGUOUS(ndarray) && PyArray_ISNOTSWAPPED(ndarray) &&
        PyArray_NDIM(ndarray) <= O3L_MAX_RANK)
        return view_plain(call, ndarray, dtype, value);
    return convert_unusual_array(call, place, object, value);
}

#endif
