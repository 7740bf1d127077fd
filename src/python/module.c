/* The module open3dlike._open3dlike. */
#define EXTENSION_IMPORTS_NUMPY
#include "op_type.h"

#include "convert/convert.h"
#include "dispatch/dispatch.h"
#include "dispatch/overridable.h"
#include "hooks.h"
#include "lists.h"

static void close_library(PyObject *capsule)
{
    o3l_close(PyCapsule_GetPointer(capsule, NULL));
}

static PyObject *names_of(const struct parameter *parameters, int count)
{
    PyObject *names = PyTuple_New(count);
    for (int i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_InternFromString(parameters[i].name);
        if (name)
            PyTuple_SET_ITEM(names, i, name);
        else
            Py_CLEAR(names);
    }
    return names;
}

static PyObject *respelled(PyObject *respell, const o3l_schema *schema,
                           const struct parameter *parameters, int count)
{
    PyObject *names =
        PyObject_CallFunction(respell, "sN", schema->name, names_of(parameters, count));
    if (names && (!PyTuple_CheckExact(names) || PyTuple_GET_SIZE(names) != count)) {
        PyErr_SetString(PyExc_TypeError, "respell must return a tuple of as many names");
        Py_CLEAR(names);
    }
    return names;
}

static PyObject *make_entry(const struct module_state *state, PyObject *library,
                            const o3l_schema *schema, PyObject *respell)
{
    PyObject *arguments = respelled(respell, schema, schema->arguments, schema->argument_count);
    PyObject *fields = arguments ? respelled(respell, schema, schema->results,
                                             schema->list_result ? 0 : schema->result_count)
                                 : NULL;
    PyObject *entry =
        fields ? Py_BuildValue("NsOO", op_new(state, library, schema, arguments), schema->name,
                               fields, schema->internal ? Py_True : Py_False)
               : NULL;
    Py_XDECREF(fields);
    Py_XDECREF(arguments);
    return entry;
}

static PyObject *open_library(PyObject *self, PyObject *args)
{
    const struct module_state *state = PyModule_GetState(self);
    PyObject *path, *respell;
    const char *declarations = NULL;
    Py_ssize_t bytes = 0;
    if (!PyArg_ParseTuple(args, "O&O|y#", PyUnicode_FSConverter, &path, &respell, &declarations,
                          &bytes))
        return NULL;
    o3l_module *module = NULL;
    int status = declarations ? module_redeclare(PyBytes_AS_STRING(path), declarations,
                                                 (size_t)bytes, &module)
                              : o3l_open(PyBytes_AS_STRING(path), &module);
    Py_DECREF(path);
    if (status != O3L_OK) {
        raise_status(state, status, o3l_last_error());
        return NULL;
    }
    PyObject *library = PyCapsule_New(module, NULL, close_library);
    if (!library) {
        o3l_close(module);
        return NULL;
    }
    PyObject *entries = PyList_New(o3l_op_count(module));
    for (int32_t i = 0; entries && i < o3l_op_count(module); i++) {
        PyObject *entry = make_entry(state, library, o3l_op_at(module, i), respell);
        if (entry)
            PyList_SET_ITEM(entries, i, entry);
        else
            Py_CLEAR(entries);
    }
    Py_DECREF(library);
    return entries;
}

static PyObject *set_num_threads(PyObject *self, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"n", NULL};
    int count;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "i:set_num_threads", names, &count))
        return NULL;
    int status = o3l_set_num_threads(count);
    if (status == O3L_OK)
        Py_RETURN_NONE;
    raise_status(PyModule_GetState(self), status, o3l_last_error());
    return NULL;
}

static PyObject *get_num_threads(PyObject *self, PyObject *unused)
{
    (void)self, (void)unused;
    return notice_data_loader() < 0 ? NULL : PyLong_FromLong(o3l_get_num_threads());
}

static PyObject *simd_level(PyObject *self, PyObject *unused)
{
    (void)self, (void)unused;
    return PyUnicode_FromString(cpu_level_name(o3l_cpu_level()));
}

static PyObject *parse_fragment(PyObject *self, PyObject *args)
{
    (void)self;
    const char *text;
    if (!PyArg_ParseTuple(args, "s", &text))
        return NULL;
    char *json = describe_fragment(text);
    if (!json)
        return PyErr_Format(PyExc_ValueError, "%s", o3l_last_error());
    PyObject *tree = PyUnicode_DecodeUTF8(json, (Py_ssize_t)strlen(json), "replace");
    free(json);
    return tree;
}

static PyMethodDef functions[] = {
    {"parse_fragment", parse_fragment, METH_VARARGS, NULL},
    {"open_library", open_library, METH_VARARGS, NULL},
    {"register_hooks", (PyCFunction)(void (*)(void))register_hooks, METH_VARARGS | METH_KEYWORDS,
     NULL},
    {"advance_epoch", advance_epoch, METH_O, NULL},
    {"rows_as_lists", rows_as_lists, METH_VARARGS, NULL},
    {"set_num_threads", (PyCFunction)(void (*)(void))set_num_threads, METH_VARARGS | METH_KEYWORDS,
     "set_num_threads($module, n)\n--\n\n"
     "Let each later call of an op use up to n threads, from 1 to 1024.\n\n"
     "Results are the same for any n."},
    {"get_num_threads", get_num_threads, METH_NOARGS,
     "get_num_threads($module)\n--\n\n"
     "The most threads that a call uses.\n\n"
     "At first this is OPEN3DLIKE_NUM_THREADS, or else OMP_NUM_THREADS, or else the CPUs that\n"
     "the process may use. In a worker of PyTorch's DataLoader, one thread takes the place of\n"
     "the last two."},
    {"simd_level", simd_level, METH_NOARGS,
     "simd_level($module)\n--\n\n"
     "The instruction set in use: 'baseline', 'avx2' or 'avx512'.\n\n"
     "OPEN3DLIKE_SIMD caps it, if set before the import."},
    {0},
};

static PyObject *add_error(PyObject *module, const char *name, PyObject *bases, const char *doc)
{
    PyObject *type = bases ? PyErr_NewExceptionWithDoc(name, doc, bases, NULL) : NULL;
    Py_XDECREF(bases);
    if (type && PyModule_AddType(module, (PyTypeObject *)type) < 0)
        Py_CLEAR(type);
    return type;
}

static PyTypeObject *add_type(PyObject *module, PyType_Spec *spec)
{
    PyTypeObject *type = (PyTypeObject *)PyType_FromModuleAndSpec(module, spec, NULL);
    if (type && PyModule_AddType(module, type) < 0)
        Py_CLEAR(type);
    return type;
}

static int execute(PyObject *module)
{
    struct module_state *state = PyModule_GetState(module);
    if (PyArray_ImportNumPyAPI() < 0)
        return -1;
    find_descriptors(state);
    state->op_error = add_error(module, "open3dlike.OpError",
                                PyTuple_Pack(2, PyExc_ValueError, PyExc_RuntimeError),
                                "An argument breaks a rule of its op.");
    if (state->op_error)
        state->library_error =
            add_error(module, "open3dlike.LibraryError", PyTuple_Pack(1, PyExc_RuntimeError),
                      "An op library cannot be built or loaded.");
    if (state->library_error)
        state->op_type = add_type(module, &op_type_spec);
    if (state->op_type)
        state->handle_type = add_type(module, &handle_type_spec);
    if (state->handle_type)
        state->checker_type = add_type(module, &checker_type_spec);
    if (state->checker_type)
        state->target_type = add_type(module, &target_type_spec);
    if (state->target_type)
        state->overridable_type = add_type(module, &overridable_type_spec);
    if (state->overridable_type)
        state->progress_listener = PyContextVar_New("progress_listener", Py_None);
    if (PyModule_AddObjectRef(module, "progress_listener", state->progress_listener) < 0)
        return -1;
    state->left_out = PyObject_CallNoArgs((PyObject *)&PyBaseObject_Type);
    return PyModule_AddObjectRef(module, "LEFT_OUT", state->left_out);
}

static int traverse(PyObject *module, visitproc visit, void *arg)
{
    struct module_state *state = PyModule_GetState(module);
    PyObject *getter = state->abc_token_getter;
    Py_VISIT(getter);
    Py_VISIT(state->op_type);
    Py_VISIT(state->handle_type);
    Py_VISIT(state->checker_type);
    Py_VISIT(state->target_type);
    Py_VISIT(state->overridable_type);
    Py_VISIT(state->progress_listener);
    Py_VISIT(state->op_error);
    Py_VISIT(state->library_error);
    return visit_hooks(&state->hooks, visit, arg);
}

static int clear(PyObject *module)
{
    struct module_state *state = PyModule_GetState(module);
    clear_hooks(&state->hooks);
    Py_CLEAR(state->left_out);
    Py_XDECREF(atomic_exchange(&state->abc_token_getter, NULL));
    Py_CLEAR(state->op_type);
    Py_CLEAR(state->handle_type);
    Py_CLEAR(state->checker_type);
    Py_CLEAR(state->target_type);
    Py_CLEAR(state->overridable_type);
    Py_CLEAR(state->progress_listener);
    Py_CLEAR(state->op_error);
    Py_CLEAR(state->library_error);
    return 0;
}

static void free_state(void *module)
{
    clear(module);
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, (void *)execute},
#ifdef Py_mod_gil
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "open3dlike._open3dlike",
    .m_size = sizeof(struct module_state),
    .m_methods = functions,
    .m_slots = slots,
    .m_traverse = traverse,
    .m_clear = clear,
    .m_free = free_state,
};

PyMODINIT_FUNC PyInit__open3dlike(void)
{
    return PyModuleDef_Init(&definition);
}
