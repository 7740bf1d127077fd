/* Arrays that arrive through __dlpack__. The structs have DLPack's layout. */
#include "convert/convert.h"

struct dl_tensor {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
};

struct dl_managed {
    struct dl_tensor tensor;
    void *context;
    void (*deleter)(struct dl_managed *self);
};

struct dl_versioned {
    uint32_t major, minor;
    void *context;
    void (*deleter)(struct dl_versioned *self);
    uint64_t flags;
    struct dl_tensor tensor;
};

static PyObject *ask_for_capsule(PyObject *object)
{
    PyObject *method = PyObject_GetAttrString(object, "__dlpack__");
    PyObject *options = method ? Py_BuildValue("{s(ii)}", "max_version", 1, 0) : NULL;
    PyObject *capsule = options ? PyObject_VectorcallDict(method, NULL, 0, options) : NULL;
    if (options && !capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear(); /* Producers from before DLPack 1.0 know no max_version. */
        capsule = PyObject_CallNoArgs(method);
    }
    Py_XDECREF(options);
    Py_XDECREF(method);
    return capsule;
}

static void delete_managed(PyObject *owner)
{
    struct dl_managed *managed = PyCapsule_GetPointer(owner, NULL);
    if (managed->deleter)
        managed->deleter(managed);
}

static void delete_versioned(PyObject *owner)
{
    struct dl_versioned *managed = PyCapsule_GetPointer(owner, NULL);
    if (managed->deleter)
        managed->deleter(managed);
}

int convert_dlpack(struct python_call *call, struct place place, PyObject *object, o3l_value *value)
{
    PyObject *capsule = ask_for_capsule(object);
    return capsule ? convert_capsule(call, place, capsule, value)
                   : raise_unconvertible(call, place, "a DLPack array");
}

int convert_capsule(struct python_call *call, struct place place, PyObject *capsule,
                    o3l_value *value)
{
    if (keep_for_call(call, capsule) < 0)
        return -1;
    bool versioned = PyCapsule_IsValid(capsule, "dltensor_versioned");
    void *managed = PyCapsule_GetPointer(capsule, versioned ? "dltensor_versioned" : "dltensor");
    if (!managed)
        return raise_unconvertible(call, place, "a DLPack array");

    /* Once the producer's capsule is renamed, ours calls the deleter in its stead. */
    PyObject *owner = PyCapsule_New(managed, NULL, versioned ? delete_versioned : delete_managed);
    if (owner)
        PyCapsule_SetName(capsule, versioned ? "used_dltensor_versioned" : "used_dltensor");
    if (keep_for_call(call, owner) < 0)
        return -1;
    if (versioned && ((struct dl_versioned *)managed)->major != 1)
        return raise_about(call, place, call->op->base.state->op_error,
                           "has DLPack version %u, not 1", ((struct dl_versioned *)managed)->major);

    const struct dl_tensor *tensor = versioned ? &((struct dl_versioned *)managed)->tensor
                                               : &((struct dl_managed *)managed)->tensor;
    o3l_array *array = frame_take(&call->frame, sizeof *array);
    if (!(value->array = array))
        return raise_failure(call);
    *array = (o3l_array){.data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
                         .shape = tensor->shape,
                         .strides = tensor->strides,
                         .rank = tensor->rank,
                         .dtype = tensor->code | (o3l_dtype)tensor->bits << 8 |
                                  (o3l_dtype)tensor->lanes << 16,
                         .device_type = tensor->device_type,
                         .device_id = tensor->device_id};
    return admit_array(&call->frame, place, array) == O3L_OK ? 0 : raise_failure(call);
}
