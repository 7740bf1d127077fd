/* What the files of the extension share. Functions that return int give 0, or -1 with a Python
 * exception set. */
#ifndef EXTENSION_H
#define EXTENSION_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#define PY_ARRAY_UNIQUE_SYMBOL open3dlike_numpy_api
#ifndef EXTENSION_IMPORTS_NUMPY
#define NO_IMPORT_ARRAY
#endif
#include <numpy/arrayobject.h>

#include "../runtime/validate.h"

struct module_state {
    PyTypeObject *op_type, *handle_type;
    PyObject *op_error, *library_error;
};

struct op_object {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *dict, *weak_references;
    PyObject *library;               /* a capsule that keeps the schema alive */
    PyObject *argument_names;        /* interned, as Python spells them */
    _Atomic(PyObject *) result_type; /* made on first use */
    const o3l_schema *schema;
    const struct module_state *state;
    int positional_count;
};

struct handle_object {
    PyObject_HEAD
    struct handle *handle;
    PyObject *library; /* The handle's tag lives in it. */
};

/* A reference that lasts as long as the call. */
struct kept {
    struct kept *next;
    PyObject *object;
};

struct python_call {
    struct frame frame;
    struct op_object *op;
    struct kept *kept;
    PyThreadState *thread; /* set while the GIL is released */
};

/* errors.c */
int raise_status(const struct module_state *state, int status, const char *message);
/* Raises the frame's failure, unless Python already has an exception. */
int raise_failure(const struct python_call *call);
/* "op: argument ...", in the format of PyUnicode_FromFormat. A pending exception is its cause. */
int raise_about(const struct python_call *call, struct place place, PyObject *type,
                const char *format, ...);
int raise_wrong_kind(const struct python_call *call, struct place place, const char *wanted,
                     PyObject *given);
/* Puts the argument's name on the TypeError, ValueError or the like that converting it raised. */
int raise_unconvertible(const struct python_call *call, struct place place, const char *wanted);

/* op_type.c */
extern PyType_Spec op_type_spec;
PyObject *op_new(const struct module_state *state, PyObject *library, const o3l_schema *schema,
                 PyObject *argument_names);
/* Borrowed. */
PyObject *op_result_type(struct op_object *op);

/* call.c */
PyObject *op_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords);
/* Steals `object`, which may be NULL after an error. */
int keep_for_call(struct python_call *call, PyObject *object);

/* arguments.c */
int convert_argument(struct python_call *call, int position, PyObject *object);

/* arrays.c */
int convert_to_array(struct python_call *call, struct place place, PyObject *object,
                     o3l_value *value);
/* Refuses the ndarray if it has masked entries. */
int refuse_masked(struct python_call *call, struct place place, PyObject *object);
/* 0 if we have no such type. */
o3l_dtype dtype_from_numpy(const PyArray_Descr *descr);
int dtype_to_numpy(o3l_dtype dtype);

/* dlpack.c */
int convert_dlpack(struct python_call *call, struct place place, PyObject *object,
                   o3l_value *value);

/* returns.c */
extern PyType_Spec handle_type_spec;
PyObject *convert_results(struct python_call *call);

#endif
