/* What every file of the extension starts from: Python, NumPy, the runtime and the module's state.
 * Functions that return int give 0, or -1 with a Python exception set. */
#ifndef PYTHON_STATE_H
#define PYTHON_STATE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL open3dlike_numpy_api
#ifndef EXTENSION_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "base/settings.h"
#include "call/call.h"
#include "call/redeclare.h"
#include "platform/platform.h"
#include "schema/describe.h"
#include "versions.h"

enum { TYPE_CACHE_SIZE = 64 };
struct type_cache {
    _Atomic uint64_t entries[TYPE_CACHE_SIZE];
};

/* What the extension needs from Python, which gives it by `register_hooks`. Each is set once.
 * open3dlike/_runtime/hooks.py explains the first list, and open3dlike/torch/_hooks.py the second.
 * They are set in this order, so whoever sees a tensor_type may use all. */
// clang-format off
#define HOOKS(hook)                                                                                \
    hook(schema) hook(docstring) hook(signature) hook(annotations) hook(result_type)               \
    hook(reduce_op) hook(unwrap) hook(advice_for_dtype) hook(bfloat16_dtype) hook(find_host)       \
    hook(classify) hook(raise_ambiguity) hook(register_target) hook(unregister_target)             \
                                                                                                   \
    hook(call_through_torch) hook(is_watched) hook(is_grad_enabled) hook(export_tensor)            \
    hook(to_numpy) hook(from_dlpack) hook(exchange_api) hook(is_negated) hook(storage_offset)      \
    hook(requires_grad) hook(dtype_type) hook(symbol_types) hook(parameter_type) hook(tensor_type)
// clang-format on

struct hooks {
#define HOOK_FIELD(name) _Atomic(PyObject *)(name);
    HOOKS(HOOK_FIELD)
};

struct module_state {
    PyTypeObject *op_type, *handle_type, *checker_type, *target_type, *overridable_type;
    PyObject *op_error, *library_error;
    PyArray_Descr *descriptors[DTYPE_COUNT]; /* by dtype_at; NumPy keeps them alive */
    PyObject *progress_listener;             /* a context variable */
    PyObject *left_out;                      /* stands for an argument that takes its default */
    struct hooks hooks;
    _Atomic(PyObject *) abc_token_getter; /* set once dispatch depends on an abstract class */
    _Atomic uint32_t epoch;
    struct type_cache dispatchable;
};

/* Of a type of this module, or of a Python subclass of one, which has no module of its own. */
static inline const struct module_state *state_of(PyTypeObject *type)
{
    while (!((PyHeapTypeObject *)type)->ht_module)
        type = type->tp_base;
    return PyType_GetModuleState(type);
}

/* The types of nearly all arguments. None of them is dispatchable, or comes from PyTorch. */
static inline bool is_plain(PyObject *value)
{
    const PyTypeObject *type = Py_TYPE(value);
    return type == &PyArray_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           type == &PyBool_Type || type == &PyUnicode_Type || value == Py_None;
}

#endif
