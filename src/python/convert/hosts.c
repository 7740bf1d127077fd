/* The values of other frameworks. PyTorch's plain tensors are read here, and any other call goes to
 * a function in Python. We link to no framework, and import none unless the program has. */
#include "convert/convert.h"

#include "hooks.h"
#include "lookup.h"

static bool is_instance(PyObject *object, PyObject *type)
{
    return type && PyObject_TypeCheck(object, (PyTypeObject *)type);
}

bool is_tensor(const struct python_call *call, PyObject *object)
{
    return is_instance(object, hooks_of(call->op)->tensor_type);
}

static bool is_from_torch(const struct python_call *call, PyObject *object)
{
    const struct hooks *hooks = hooks_of(call->op);
    if (!hooks->tensor_type)
        return false;
    PyObject *symbol_types = hooks->symbol_types;
    bool found = is_tensor(call, object) || is_instance(object, hooks->dtype_type);
    for (Py_ssize_t i = 0; !found && i < PyTuple_GET_SIZE(symbol_types); i++)
        found = is_instance(object, PyTuple_GET_ITEM(symbol_types, i));
    return found;
}

int notice_host(struct python_call *call, PyObject *object)
{
    if (is_from_torch(call, object))
        return 0;
    PyObject *host = call_hook(hooks_of(call->op)->find_host, "(O)", object);
    if (keep_for_call(call, host) < 0)
        return -1;
    return host != Py_None && may_leave_for_host(call) ? leave_for_host(call, host) : 0;
}

PyObject *call_host(const struct python_call *call, PyObject *const *bound, int count)
{
    PyObject *args[1 + MAX_ARGUMENTS];
    args[0] = (PyObject *)call->op;
    for (int i = 0; i < count; i++)
        args[1 + i] = bound[i] ? bound[i] : call->op->base.state->left_out;
    return PyObject_Vectorcall(call->host, args, 1 + (size_t)count, NULL);
}

/* Steals the answer, which may be NULL. 1, 0 or -1. */
static int is_yes(PyObject *answer)
{
    int yes = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return yes;
}

/* 1, 0 or -1. */
static int needs_gradient(const struct python_call *call, PyObject *tensor)
{
    const struct hooks *hooks = hooks_of(call->op);
    int needs =
        call->op->may_carry_gradients ? is_yes(PyObject_GetAttr(tensor, hooks->requires_grad)) : 0;
    return needs > 0 ? is_yes(PyObject_CallNoArgs(hooks->is_grad_enabled)) : needs;
}

static bool is_plain_tensor(const struct python_call *call, PyObject *tensor)
{
    const struct hooks *hooks = hooks_of(call->op);
    PyObject *type = (PyObject *)Py_TYPE(tensor);
    return type == hooks->tensor_type || type == hooks->parameter_type;
}

/* 1, 0 or -1. */
static int must_go_through_torch(const struct python_call *call, PyObject *tensor)
{
    if (!is_plain_tensor(call, tensor))
        return 1;
    bool is_first = call->route == ROUTE_NUMPY;
    int is_watched = is_first ? is_yes(PyObject_CallNoArgs(hooks_of(call->op)->is_watched)) : 0;
    return is_watched ? is_watched : needs_gradient(call, tensor);
}

/* Whether the memory that DLPack shows holds the tensor's values: 1, 0 or -1. PyTorch may have put
 * off a conjugation or a negation, and gives NULL plus the offset for a tensor without memory. */
static int shows_values(const struct hooks *hooks, PyObject *tensor, const o3l_array *array)
{
    if (array->device_type != O3L_DEVICE_CPU || array->dtype == O3L_C64 || array->dtype == O3L_C128)
        return 0;
    for (int axis = 0; axis < array->rank; axis++)
        if (!array->shape[axis])
            return 1;
    int is_negated = is_yes(PyObject_CallOneArg(hooks->is_negated, tensor));
    if (is_negated)
        return is_negated < 0 ? -1 : 0;
    PyObject *answer = PyObject_CallOneArg(hooks->storage_offset, tensor);
    int64_t offset = answer ? PyLong_AsLongLong(answer) : -1;
    Py_XDECREF(answer);
    if (offset < 0)
        return -1;
    return array->data &&
           (uintptr_t)array->data != (uintptr_t)(offset * o3l_item_bytes(array->dtype));
}

int convert_tensor(struct python_call *call, struct place place, PyObject *tensor, o3l_value *value)
{
    const struct hooks *hooks = hooks_of(call->op);
    bool may_leave = may_leave_for_host(call);
    int must_leave = may_leave ? must_go_through_torch(call, tensor) : 0;
    if (must_leave)
        return must_leave < 0 ? -1 : leave_for_host(call, hooks->call_through_torch);
    if (may_leave)
        call->route = ROUTE_TENSORS;

    o3l_array *array = is_plain_tensor(call, tensor)
                           ? view_through_exchange(call, hooks->exchange_api, tensor)
                           : NULL;
    int is_usable = array ? shows_values(hooks, tensor, array) : 0;
    if (is_usable < 0)
        return -1;
    if (is_usable) {
        value->array = array;
        return admit_array(&call->frame, place, array) == O3L_OK ? 0 : raise_failure(call);
    }
    PyObject *capsule =
        call_hook(hooks->export_tensor, "(OO)", tensor, may_leave ? Py_True : Py_False);
    if (capsule == Py_None) {
        Py_DECREF(capsule);
        return leave_for_host(call, hooks->call_through_torch);
    }
    return capsule ? convert_capsule(call, place, capsule, value)
                   : raise_unconvertible(call, place, "an array");
}

int replace_host_value(struct python_call *call, struct place place, PyObject **object)
{
    const struct hooks *hooks = hooks_of(call->op);
    if (notice_host(call, *object) < 0)
        return -1;
    bool wants_dtype = place.parameter->kind == O3L_KIND_DTYPE;
    if (!is_from_torch(call, *object) || is_instance(*object, hooks->dtype_type) != wants_dtype)
        return 0;
    *object =
        call_hook(hooks->to_numpy, "(OO)", *object, may_leave_for_host(call) ? Py_True : Py_False);
    if (keep_for_call(call, *object) < 0)
        return raise_unconvertible(call, place, wants_dtype ? "a dtype" : "a number");
    return *object == Py_None ? leave_for_host(call, hooks->call_through_torch) : 0;
}

int notice_data_loader(void)
{
    PyObject *get_info = settings_threads_are_automatic()
                             ? imported_global("torch.utils.data", "get_worker_info")
                             : NULL;
    if (!get_info)
        return 0;
    PyObject *info = PyObject_CallNoArgs(get_info);
    if (info && info != Py_None)
        settings_default_to_one_thread();
    Py_XDECREF(info);
    Py_DECREF(get_info);
    return info ? 0 : -1;
}
