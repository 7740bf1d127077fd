/* The layouts of the objects that several files read. */
#ifndef PYTHON_OBJECTS_H
#define PYTHON_OBJECTS_H

#include "state.h"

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

#endif
