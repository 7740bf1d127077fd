/* Arrays that arrive or leave through DLPack. The structs have its layout. */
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

/* DLPackExchangeAPI. Its functions return 0, or set a Python exception. */
struct dl_exchange {
    uint32_t major, minor;
    const void *earlier_version, *allocate, *versioned_from_object;
    int (*object_from_versioned)(struct dl_versioned *managed, void **object);
    int (*tensor_from_object)(void *object, struct dl_tensor *tensor); /* may be NULL */
};

static o3l_array as_array(const struct dl_tensor *tensor)
{
    return (o3l_array){.data = tensor->data ? (char *)tensor->data + tensor->byte_offset : NULL,
                       .shape = tensor->shape,
                       .strides = tensor->strides,
                       .rank = tensor->rank,
                       .dtype = tensor->code | (o3l_dtype)tensor->bits << 8 |
                                (o3l_dtype)tensor->lanes << 16,
                       .device_type = tensor->device_type,
                       .device_id = tensor->device_id};
}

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
    *array = as_array(tensor);
    return admit_array(&call->frame, place, array) == O3L_OK ? 0 : raise_failure(call);
}

static const struct dl_exchange *exchange_in(PyObject *capsule)
{
    static const char name[] = "dlpack_exchange_api";
    const struct dl_exchange *table =
        PyCapsule_IsValid(capsule, name) ? PyCapsule_GetPointer(capsule, name) : NULL;
    return table && table->major == 1 && table->tensor_from_object ? table : NULL;
}

o3l_array *view_through_exchange(struct python_call *call, PyObject *exchange_api, PyObject *object)
{
    const struct dl_exchange *exchange = exchange_in(exchange_api);
    struct dl_tensor tensor;
    if (!exchange || exchange->tensor_from_object(object, &tensor) != 0) {
        PyErr_Clear(); /* No Python code has run, so this is no interrupt. */
        return NULL;
    }
    /* The shape and the strides are the object's own, which another thread could change. */
    size_t rank = (size_t)tensor.rank;
    o3l_array *array = frame_take(&call->frame, sizeof *array + 2 * rank * sizeof(int64_t));
    if (!array)
        return NULL;
    int64_t *shape = (int64_t *)(array + 1), *strides = shape + rank;
    uint64_t dense = 1;
    bool is_dense = true;
    for (size_t axis = rank; axis-- > 0;) {
        shape[axis] = tensor.shape[axis];
        strides[axis] = tensor.strides ? tensor.strides[axis] : (int64_t)dense;
        is_dense &= shape[axis] == 1 || strides[axis] == (int64_t)dense;
        dense *= (uint64_t)shape[axis];
    }
    *array = as_array(&tensor);
    array->shape = shape;
    array->strides = is_dense ? NULL : strides;
    return array;
}

/* A result on its way out, in both forms. The one that is used frees all, from any thread. */
struct gift {
    struct dl_versioned versioned;
    struct dl_managed managed;
    int64_t axes[]; /* the shape, and then the strides */
};

static void free_gift(struct gift *gift)
{
    platform_free(gift->managed.tensor.data);
    free(gift);
}

static void free_versioned_gift(struct dl_versioned *self)
{
    free_gift(self->context);
}

static void free_managed_gift(struct dl_managed *self)
{
    free_gift(self->context);
}

static void free_gift_unless_taken(PyObject *capsule)
{
    if (PyCapsule_IsValid(capsule, "dltensor"))
        free_managed_gift(PyCapsule_GetPointer(capsule, "dltensor"));
}

PyObject *give_through_dlpack(const o3l_array *array, PyObject *exchange_api, PyObject *from_dlpack)
{
    struct gift *gift = malloc(sizeof *gift + 2 * (size_t)array->rank * sizeof(int64_t));
    if (!gift) {
        platform_free(array->data);
        return PyErr_NoMemory();
    }
    struct dl_tensor tensor = {.data = array->data,
                               .device_type = O3L_DEVICE_CPU,
                               .rank = array->rank,
                               .code = (uint8_t)array->dtype,
                               .bits = (uint8_t)(array->dtype >> 8),
                               .lanes = 1,
                               .shape = gift->axes,
                               .strides = gift->axes + array->rank};
    for (int64_t axis = array->rank - 1, dense = 1; axis >= 0; axis--) {
        tensor.shape[axis] = array->shape[axis];
        tensor.strides[axis] = dense;
        dense *= array->shape[axis] ? array->shape[axis] : 1;
    }
    gift->versioned = (struct dl_versioned){
        .major = 1, .context = gift, .deleter = free_versioned_gift, .tensor = tensor};
    gift->managed = (struct dl_managed){tensor, gift, free_managed_gift};
    const struct dl_exchange *exchange = exchange_in(exchange_api);
    if (exchange) {
        void *object;
        return exchange->object_from_versioned(&gift->versioned, &object) == 0 ? object : NULL;
    }
    PyObject *capsule = PyCapsule_New(&gift->managed, "dltensor", free_gift_unless_taken);
    if (!capsule) {
        free_gift(gift);
        return NULL;
    }
    PyObject *object = PyObject_CallOneArg(from_dlpack, capsule);
    Py_DECREF(capsule);
    return object;
}
