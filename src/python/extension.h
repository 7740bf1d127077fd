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
#include "versions.h"

enum { TYPE_CACHE_SIZE = 64 };
struct type_cache {
    _Atomic uint64_t entries[TYPE_CACHE_SIZE];
};

struct module_state {
    PyTypeObject *op_type, *handle_type, *checker_type, *target_type, *overridable_type;
    PyObject *op_error, *library_error;
    PyObject *progress_listener;          /* a context variable */
    _Atomic(PyObject *) torch_hooks;      /* set by the first tensor */
    _Atomic(PyObject *) abc_token_getter; /* set once dispatch depends on an abstract class */
    _Atomic uint32_t epoch;
    struct type_cache dispatchable;
};

/* Where some target could find a value of a dispatchable type. */
enum { REACHES_ARGUMENTS = 1, REACHES_ITEMS = 2, REACHES_DEFAULTS = 4 };

/* The start of an op, and of an overridable function. */
struct dispatcher {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    atomic_int reach;
    PyObject *targets; /* a tuple, replaced as a whole; NULL for none */
    PyObject *dict, *weak_references;
    const struct module_state *state;
};

struct op_object {
    struct dispatcher base;
    PyObject *library;               /* a capsule that keeps the schema alive */
    PyObject *argument_names;        /* interned, as Python spells them */
    _Atomic(PyObject *) result_type; /* made on first use */
    const o3l_schema *schema;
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

enum route {
    ROUTE_NUMPY,
    ROUTE_TENSORS,       /* An array argument is a tensor, so the results will be. */
    ROUTE_THROUGH_TORCH, /* PyTorch must see this call. Conversion stops, with no exception. */
    ROUTE_DIRECT         /* PyTorch has seen it. */
};

struct python_call {
    struct frame frame;
    enum route route;
    struct op_object *op;
    struct kept *kept;
    PyThreadState *thread; /* set while the GIL is released */
    PyObject *listener;    /* NULL for none */
    bool has_reported;
};

/* module.c */
/* Of a type of this module, or a subclass of one. */
const struct module_state *state_of(PyTypeObject *type);
/* The format is Py_BuildValue's, for a tuple. */
PyObject *call_in_module(const char *module_name, const char *function, const char *format, ...);
/* An attribute of a module, or NULL with no exception if nobody has imported that. */
PyObject *if_imported(const char *module_name, const char *attribute);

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
PyObject *op_call_native(PyObject *self, PyObject *const *args, size_t flagged_count,
                         PyObject *keywords);
PyObject *op_run(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *keywords,
                 enum route route);
/* Its place in a tuple of names, or NOWHERE. */
Py_ssize_t find_keyword(PyObject *names, PyObject *keyword);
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
/* Steals the capsule. */
int convert_capsule(struct python_call *call, struct place place, PyObject *capsule,
                    o3l_value *value);

/* tensors.c */
enum torch_type { TORCH_TENSOR, TORCH_DTYPE };
/* 1, 0 or -1. The next three functions may be used only after a 1. */
int is_from_torch(struct python_call *call, PyObject *object, enum torch_type which);
int convert_tensor(struct python_call *call, struct place place, PyObject *tensor,
                   o3l_value *value);
/* Steals the ndarray. */
PyObject *tensor_from_ndarray(const struct python_call *call, PyObject *ndarray);
PyObject *call_through_torch(const struct python_call *call, PyObject *const *bound, int count);
/* For an argument that is no array: puts NumPy's in the place of a tensor or a torch.dtype. */
int replace_torch_value(struct python_call *call, struct place place, PyObject **object);
PyObject *op_call_directly(PyObject *self, PyObject *const *args, Py_ssize_t count);
PyObject *op_common_dtype(PyObject *self, PyObject *dtypes_by_place);
/* In a DataLoader's worker, makes one thread the default. */
void notice_data_loader(void);

/* returns.c */
extern PyType_Spec handle_type_spec;
PyObject *convert_results(struct python_call *call);

#endif
