/* PyTorch's tensors, through functions of open3dlike.torch._bridge. We never link to PyTorch, and
 * never import it unless the program has. */
#include "convert/convert.h"

#include "lookup.h"

/* The places in open3dlike.torch._bridge.HOOKS. */
enum {
    TORCH_TYPES,
    EXPORT,
    EXPORT_DIRECTLY,
    TO_NUMPY,
    FROM_NUMPY,
    FROM_BFLOAT16_BITS,
    CALL_THROUGH_TORCH,
    DEFAULT
};

static PyObject *hook(const struct python_call *call, int which)
{
    return PyTuple_GET_ITEM((PyObject *)call->op->base.state->torch_hooks, which);
}

int load_torch_hooks(const struct module_state *state)
{
    if (state->torch_hooks)
        return 0;
    PyObject *bridge = PyImport_ImportModule("open3dlike.torch._bridge"), *unset = NULL;
    PyObject *hooks = bridge ? PyObject_GetAttrString(bridge, "HOOKS") : NULL;
    Py_XDECREF(bridge);
    if (!hooks)
        return -1;
    if (!atomic_compare_exchange_strong(&((struct module_state *)state)->torch_hooks, &unset,
                                        hooks))
        Py_DECREF(hooks);
    return 0;
}

static bool is_instance_of(PyObject *object, PyObject *type)
{
    return type && PyType_Check(type) && PyObject_TypeCheck(object, (PyTypeObject *)type);
}

int is_from_torch(struct python_call *call, PyObject *object, enum torch_type which)
{
    /* In the order of the hook TORCH_TYPES. Each kind is a range of them. */
    static const char *const names[] = {"dtype", "Tensor", "SymInt", "SymFloat", "SymBool"};
    int first = which == TORCH_DTYPE ? 0 : 1, last = which == TORCH_NUMBER ? 4 : first;
    const struct module_state *state = call->op->base.state;
    for (int i = first; i <= last; i++) {
        PyObject *type = state->torch_hooks
                             ? Py_NewRef(PyTuple_GET_ITEM(hook(call, TORCH_TYPES), i))
                             : imported_global("torch", names[i]);
        bool found = is_instance_of(object, type);
        Py_XDECREF(type);
        if (found)
            return load_torch_hooks(state) < 0 ? -1 : 1;
    }
    return 0;
}

int convert_tensor(struct python_call *call, struct place place, PyObject *tensor, o3l_value *value)
{
    PyObject *args[] = {tensor, call->op->schema->gradients ? Py_True : Py_False,
                        call->route == ROUTE_NUMPY ? Py_True : Py_False};
    PyObject *capsule = call->route == ROUTE_DIRECT
                            ? PyObject_Vectorcall(hook(call, EXPORT_DIRECTLY), args, 1, NULL)
                            : PyObject_Vectorcall(hook(call, EXPORT), args, 3, NULL);
    if (capsule == Py_None) {
        Py_DECREF(capsule);
        call->route = ROUTE_THROUGH_TORCH;
        return -1;
    }
    if (call->route == ROUTE_NUMPY)
        call->route = ROUTE_TENSORS;
    return capsule ? convert_capsule(call, place, capsule, value)
                   : raise_unconvertible(call, place, "an array");
}

int replace_torch_value(struct python_call *call, struct place place, PyObject **object)
{
    enum torch_type which = place.parameter->kind == O3L_KIND_DTYPE ? TORCH_DTYPE : TORCH_NUMBER;
    int found = is_from_torch(call, *object, which);
    if (found <= 0)
        return found;
    PyObject *args[] = {*object, call->route == ROUTE_DIRECT ? Py_True : Py_False};
    if (!(*object = PyObject_Vectorcall(hook(call, TO_NUMPY), args, 2, NULL)))
        return raise_unconvertible(call, place, which == TORCH_DTYPE ? "a dtype" : "a number");
    if (*object != Py_None)
        return keep_for_call(call, *object);
    Py_DECREF(*object);
    call->route = ROUTE_THROUGH_TORCH;
    return -1;
}

PyObject *tensor_from_ndarray(const struct python_call *call, PyObject *ndarray, o3l_dtype dtype)
{
    PyObject *tensor = PyObject_CallOneArg(
        hook(call, dtype == O3L_BF16 ? FROM_BFLOAT16_BITS : FROM_NUMPY), ndarray);
    Py_DECREF(ndarray);
    return tensor;
}

PyObject *call_through_torch(const struct python_call *call, PyObject *const *bound, int count)
{
    PyObject *args[1 + MAX_ARGUMENTS];
    args[0] = (PyObject *)call->op;
    for (int i = 0; i < count; i++)
        args[1 + i] = bound[i] ? bound[i] : hook(call, DEFAULT);
    return PyObject_Vectorcall(hook(call, CALL_THROUGH_TORCH), args, 1 + (size_t)count, NULL);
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
