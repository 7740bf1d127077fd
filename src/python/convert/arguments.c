/* Python objects as the values that a signature asks for. */
#include "convert/arrays.h"
#include "convert/convert.h"

#include <numpy/arrayscalars.h>

static bool is_bool(PyObject *object)
{
    return PyBool_Check(object) || PyArray_IsScalar(object, Bool);
}

static bool is_integer(PyObject *object)
{
    return PyLong_CheckExact(object) ||
           (!is_bool(object) && !PyArray_Check(object) && PyIndex_Check(object));
}

static int convert_int(struct python_call *call, struct place place, PyObject *object,
                       o3l_value *value)
{
    if (!is_integer(object))
        return raise_wrong_kind(call, place, "an int", object);
    value->integer = PyLong_AsLongLong(object);
    return value->integer == -1 && PyErr_Occurred()
               ? raise_unconvertible(call, place, "a 64-bit int")
               : 0;
}

static int convert_float(struct python_call *call, struct place place, PyObject *object,
                         o3l_value *value)
{
    if (is_bool(object) || PyArray_Check(object) || PyComplex_Check(object) ||
        PyArray_IsScalar(object, ComplexFloating) || PyArray_IsScalar(object, Flexible) ||
        !PyNumber_Check(object))
        return raise_wrong_kind(call, place, "a real number", object);
    value->real = PyFloat_AsDouble(object);
    return value->real == -1 && PyErr_Occurred() ? raise_unconvertible(call, place, "a float") : 0;
}

static int convert_bool(struct python_call *call, struct place place, PyObject *object,
                        o3l_value *value)
{
    if (is_bool(object)) {
        value->integer = PyObject_IsTrue(object);
        return 0;
    }
    if (!is_integer(object))
        return raise_wrong_kind(call, place, "a bool", object);
    if (convert_int(call, place, object, value) < 0)
        return -1;
    return value->integer == 0 || value->integer == 1
               ? 0
               : raise_about(call, place, PyExc_TypeError, "must be a bool, got %S", object);
}

static int convert_str(struct python_call *call, struct place place, PyObject *object,
                       o3l_value *value)
{
    if (!PyUnicode_Check(object))
        return raise_wrong_kind(call, place, "a str", object);
    Py_ssize_t length;
    if (!(value->text = PyUnicode_AsUTF8AndSize(object, &length)))
        return raise_unconvertible(call, place, "UTF-8");
    value->length = length;
    return 0;
}

static int convert_dtype(struct python_call *call, struct place place, PyObject *object,
                         o3l_value *value)
{
    PyObject *op_error = call->op->base.state->op_error;
    PyArray_Descr *descr = NULL;
    if (object == Py_None) /* NumPy would read it as float64. */
        return raise_wrong_kind(call, place, "a dtype", object);
    if (PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, "bfloat16") == 0) {
        value->dtype = O3L_BF16;
        return 0;
    }
    if (!PyArray_DescrConverter(object, &descr))
        return PyUnicode_Check(object) ? raise_about(call, place, op_error, "is not a dtype")
                                       : raise_unconvertible(call, place, "a dtype");
    if (!(value->dtype = dtype_from_numpy(descr)))
        raise_about(call, place, op_error, "is the unusable dtype %S", descr);
    Py_DECREF(descr);
    return value->dtype ? 0 : -1;
}

static bool may_be_from_host(PyObject *object)
{
    return !is_plain(object) && !PyType_Check(object) && !PyList_Check(object) &&
           !PyTuple_Check(object) && !PyArray_DescrCheck(object) &&
           !PyArray_IsScalar(object, Generic);
}

static int convert_handle(struct python_call *call, struct place place, PyObject *object,
                          o3l_value *value)
{
    if (!Py_IS_TYPE(object, call->op->base.state->handle_type))
        return raise_wrong_kind(call, place, "a Handle", object);
    const struct handle_object *handle = (struct handle_object *)object;
    PyObject *torch = handle->sources == Py_None ? NULL : hooks_of(call->op)->call_through_torch;
    if (torch && call->op->may_carry_gradients && may_leave_for_host(call))
        return leave_for_host(call, torch);
    value->handle = handle->handle;
    call->has_handle = true;
    return 0;
}

static int convert_scalar(struct python_call *call, struct place place, PyObject *object,
                          o3l_value *value)
{
    /* The usual cases come first, since each test below walks the bases of the object's type. */
    if (value->kind == O3L_KIND_FLOAT && PyFloat_CheckExact(object)) {
        value->real = PyFloat_AS_DOUBLE(object);
        return 0;
    }
    if (value->kind == O3L_KIND_STR && PyUnicode_CheckExact(object))
        return convert_str(call, place, object, value);
    if (value->kind == O3L_KIND_INT && PyLong_CheckExact(object))
        return convert_int(call, place, object, value);
    if (value->kind == O3L_KIND_BOOL && PyBool_Check(object))
        return convert_bool(call, place, object, value);
    if (may_be_from_host(object) && replace_host_value(call, place, &object) < 0)
        return -1;
    if (PyArray_IsZeroDim(object)) {
        PyArrayObject *holder = (PyArrayObject *)object;
        if (refuse_masked(call, place, object, 0) < 0 ||
            keep_for_call(call, object = PyArray_ToScalar(PyArray_DATA(holder), holder)) < 0)
            return -1;
    }
    switch (value->kind) {
    case O3L_KIND_INT:
        return convert_int(call, place, object, value);
    case O3L_KIND_FLOAT:
        return convert_float(call, place, object, value);
    case O3L_KIND_BOOL:
        return convert_bool(call, place, object, value);
    case O3L_KIND_STR:
        return convert_str(call, place, object, value);
    default:
        return convert_dtype(call, place, object, value);
    }
}

static inline int convert_item(struct python_call *call, struct place place, PyObject *object,
                               bool optional, o3l_value *value)
{
    *value = (o3l_value){0};
    if (object == Py_None && optional)
        return 0;
    value->kind = place.parameter->kind;
    if (value->kind == O3L_KIND_HANDLE)
        return convert_handle(call, place, object, value);
    if (call->route == ROUTE_TYPES && (value->kind == O3L_KIND_ARRAY || object == Py_Ellipsis))
        return convert_type(call, place, object, value);
    return value->kind == O3L_KIND_ARRAY ? convert_to_array(call, place, object, value)
                                         : convert_scalar(call, place, object, value);
}

__attribute__((noinline)) static int convert_list(struct python_call *call,
                                                  const struct parameter *parameter,
                                                  PyObject *object, o3l_value *list)
{
    struct place whole = {parameter, NOWHERE};
    if (parameter->kind != O3L_KIND_ARRAY && may_be_from_host(object) &&
        replace_host_value(call, whole, &object) < 0)
        return -1;
    if (parameter->kind != O3L_KIND_ARRAY && may_be_from_host(object) &&
        refuse_masked(call, whole, object, 1) < 0)
        return -1;
    /* An array is a list of numbers, but taking it for a list of arrays would hide a mistake. */
    bool is_list =
        PyList_Check(object) || PyTuple_Check(object) ||
        (parameter->kind != O3L_KIND_ARRAY && PySequence_Check(object) &&
         !PyUnicode_Check(object) && !PyBytes_Check(object) && !PyArray_IsZeroDim(object));
    if (!is_list && (!parameter->list_length || parameter->kind == O3L_KIND_ARRAY))
        return raise_wrong_kind(call, whole, "a list", object);
    PyObject *items = NULL;
    if (is_list && keep_for_call(call, items = PySequence_Tuple(object)) < 0)
        return raise_unconvertible(call, whole, "a list");
    int64_t length = items ? PyTuple_GET_SIZE(items) : parameter->list_length;
    if (frame_make_list(&call->frame, list, length) != O3L_OK)
        return raise_failure(call);
    for (int64_t i = 0; i < length; i++)
        if (convert_item(call, items ? (struct place){parameter, i} : whole,
                         items ? PyTuple_GET_ITEM(items, i) : object,
                         items && parameter->optional_items, frame_item(list, i)) < 0)
            return -1;
    return 0;
}

int convert_argument(struct python_call *call, int position, PyObject *object)
{
    const struct parameter *parameter = &call->op->schema->arguments[position];
    o3l_value *value = &call->frame.args[position];
    if (!object)
        return frame_set_argument(&call->frame, position, NULL) ? raise_failure(call) : 0;
    if (parameter->is_list && !(object == Py_None && parameter->optional))
        return convert_list(call, parameter, object, value);
    return convert_item(call, (struct place){parameter, NOWHERE}, object, parameter->optional,
                        value);
}
