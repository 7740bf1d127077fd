/* PyTorch's tensors, through functions of open3dlike.torch._bridge. We never link to PyTorch, and
 * never import it unless the program has. */
#include "extension.h"

#include "../runtime/settings.h"

/* The places in open3dlike.torch._bridge.HOOKS. */
enum { TORCH_TYPES, EXPORT, EXPORT_DIRECTLY, TO_NUMPY, FROM_NUMPY, CALL_THROUGH_TORCH };

static PyObject *hook(const struct python_call *call, int which)
{
    return PyTuple_GET_ITEM((PyObject *)call->op->base.state->torch_hooks, which);
}

static bool is_instance_of(PyObject *object, PyObject *type)
{
    return type && PyType_Check(type) && PyObject_TypeCheck(object, (PyTypeObject *)type);
}

static int load_hooks(struct module_state *state)
{
    PyObject *bridge = PyImport_ImportModule("open3dlike.torch._bridge"), *unset = NULL;
    PyObject *hooks = bridge ? PyObject_GetAttrString(bridge, "HOOKS") : NULL;
    Py_XDECREF(bridge);
    if (!hooks)
        return -1;
    if (!atomic_compare_exchange_strong(&state->torch_hooks, &unset, hooks))
        Py_DECREF(hooks);
    return 0;
}

int is_from_torch(struct python_call *call, PyObject *object, enum torch_type which)
{
    const struct module_state *state = call->op->base.state;
    if (state->torch_hooks)
        return is_instance_of(object, PyTuple_GET_ITEM(hook(call, TORCH_TYPES), which));
    PyObject *type = if_imported("torch", which == TORCH_TENSOR ? "Tensor" : "dtype");
    bool found = is_instance_of(object, type);
    Py_XDECREF(type);
    return found && load_hooks((struct module_state *)state) < 0 ? -1 : found;
}

int convert_tensor(struct python_call *call, struct place place, PyObject *tensor, o3l_value *value)
{
    PyObject *args[] = {tensor, call->op->schema->gradients ? Py_True : Py_False};
    PyObject *capsule = call->route == ROUTE_DIRECT
                            ? PyObject_Vectorcall(hook(call, EXPORT_DIRECTLY), args, 1, NULL)
                            : PyObject_Vectorcall(hook(call, EXPORT), args, 2, NULL);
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
    enum torch_type which = place.parameter->kind == O3L_KIND_DTYPE ? TORCH_DTYPE : TORCH_TENSOR;
    int found = is_from_torch(call, *object, which);
    if (found <= 0)
        return found;
    if (!(*object = PyObject_CallOneArg(hook(call, TO_NUMPY), *object)))
        return raise_unconvertible(call, place, which == TORCH_DTYPE ? "a dtype" : "a number");
    return keep_for_call(call, *object);
}

PyObject *tensor_from_ndarray(const struct python_call *call, PyObject *ndarray)
{
    PyObject *tensor = PyObject_CallOneArg(hook(call, FROM_NUMPY), ndarray);
    Py_DECREF(ndarray);
    return tensor;
}

PyObject *call_through_torch(const struct python_call *call, PyObject *const *bound, int count)
{
    PyObject *given = PyDict_New(), *op = (PyObject *)call->op;
    for (int i = 0; given && i < count; i++)
        if (bound[i] &&
            PyDict_SetItem(given, PyTuple_GET_ITEM(call->op->argument_names, i), bound[i]) < 0)
            Py_CLEAR(given);
    PyObject *result =
        given ? PyObject_CallFunctionObjArgs(hook(call, CALL_THROUGH_TORCH), op, given, NULL)
              : NULL;
    Py_XDECREF(given);
    return result;
}

PyObject *op_call_directly(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    struct module_state *state = (struct module_state *)((struct dispatcher *)self)->state;
    if (!state->torch_hooks && load_hooks(state) < 0)
        return NULL;
    return op_run(self, args, count, NULL, ROUTE_DIRECT);
}

void notice_data_loader(void)
{
    if (!settings_threads_are_automatic())
        return;
    PyObject *get_info = if_imported("torch.utils.data", "get_worker_info");
    PyObject *info = get_info ? PyObject_CallNoArgs(get_info) : NULL;
    if (info && info != Py_None)
        settings_default_to_one_thread();
    Py_XDECREF(info);
    Py_XDECREF(get_info);
    PyErr_Clear();
}

/* What the runtime makes of the type variable that these arguments share, for fake kernels. */
PyObject *op_common_dtype(PyObject *self, PyObject *dtypes_by_place)
{
    const o3l_schema *schema = ((struct op_object *)self)->schema;
    PyObject *pairs = PySequence_Tuple(dtypes_by_place);
    o3l_dtype common = 0;
    for (Py_ssize_t i = 0; pairs && i < PyTuple_GET_SIZE(pairs); i++) {
        unsigned int place;
        const char *name;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(pairs, i), "Is", &place, &name)) {
            Py_CLEAR(pairs);
        } else if (place < (unsigned int)schema->argument_count) {
            const struct rule *rule = &schema->arguments[place].rule;
            o3l_dtype dtype =
                dtype_promote(dtype_named(name, strlen(name)), rule->dtypes, rule->role);
            if (dtype) /* An unusable one is for the real call to report. */
                common = common ? dtype_join(common, dtype, rule->dtypes) : dtype;
        }
    }
    if (!pairs)
        return NULL;
    Py_DECREF(pairs);
    return common ? PyUnicode_FromString(dtype_name(common)) : Py_NewRef(Py_None);
}
