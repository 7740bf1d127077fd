/* Calls that are bound and not run: arguments from their types, and the types of the results. */
#include "convert/convert.h"

int convert_type(struct python_call *call, struct place place, PyObject *object, o3l_value *value)
{
    if (value->kind != O3L_KIND_ARRAY) {
        value->kind = O3L_UNKNOWN;
        return 0;
    }
    const char *dtype;
    PyObject *axes;
    if (!PyTuple_Check(object))
        return raise_wrong_kind(call, place, "an array", object);
    if (!PyArg_ParseTuple(object, "sO!", &dtype, &PyTuple_Type, &axes))
        return -1;
    Py_ssize_t rank = PyTuple_GET_SIZE(axes);
    o3l_array *array = frame_take(&call->frame, sizeof *array + (size_t)rank * sizeof(int64_t));
    if (!(value->array = array))
        return raise_failure(call);
    int64_t *shape = (int64_t *)(array + 1);
    for (Py_ssize_t axis = 0; axis < rank; axis++)
        if ((shape[axis] = PyLong_AsLongLong(PyTuple_GET_ITEM(axes, axis))) == -1 &&
            PyErr_Occurred())
            return raise_unconvertible(call, place, "a shape");
    *array = (o3l_array){
        .shape = shape, .rank = (int32_t)rank, .dtype = dtype_named(dtype, strlen(dtype))};
    return array->dtype ? 0
                        : raise_about(call, place, call->op->base.state->op_error,
                                      "has the unusable dtype %s", dtype);
}

static PyObject *describe_result(const o3l_binding *binding, int32_t place)
{
    const o3l_type *type = o3l_bound_result(binding, place);
    PyObject *axes = type->rank == O3L_UNKNOWN ? Py_NewRef(Py_None) : PyList_New(type->rank);
    for (int axis = 0; axes && axis < type->rank; axis++) {
        PyObject *item = Py_BuildValue("Lz", (long long)type->shape[axis], type->formulas[axis]);
        if (item)
            PyList_SET_ITEM(axes, axis, item);
        else
            Py_CLEAR(axes);
    }
    return Py_BuildValue("zN", type->dtype ? dtype_name(type->dtype) : NULL, axes);
}

static PyObject *describe_size(const o3l_binding *binding, int32_t place)
{
    const o3l_size *size = o3l_bound_size(binding, place);
    PyObject *axes = size->rank == O3L_UNKNOWN
                         ? Py_NewRef(Py_None)
                         : PyArray_IntTupleFromIntp(size->rank, (const npy_intp *)size->axes);
    return Py_BuildValue("sLLLNN", size->name, (long long)size->length, (long long)size->offset,
                         (long long)size->at_most, axes, PyBool_FromLong(size->run_decides));
}

static PyObject *describe_all(const o3l_binding *binding, int32_t count,
                              PyObject *(*describe)(const o3l_binding *, int32_t))
{
    PyObject *list = PyList_New(count);
    for (int32_t i = 0; list && i < count; i++) {
        PyObject *item = describe(binding, i);
        if (item)
            PyList_SET_ITEM(list, i, item);
        else
            Py_CLEAR(list);
    }
    return list;
}

PyObject *describe_binding(const struct python_call *call)
{
    const o3l_schema *schema = call->op->schema;
    o3l_binding *binding;
    int status = o3l_bind(schema, call->frame.arg_pointers, schema->argument_count, &binding);
    if (status != O3L_OK) {
        raise_status(call->op->base.state, status, o3l_last_error());
        return NULL;
    }
    PyObject *results = describe_all(binding, schema->result_count, describe_result);
    PyObject *sizes = results ? describe_all(binding, schema->size_count, describe_size) : NULL;
    o3l_free_binding(binding);
    return Py_BuildValue("NN", results, sizes);
}
