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

static inline const struct hooks *hooks_of(const void *dispatcher)
{
    return &((const struct dispatcher *)dispatcher)->state->hooks;
}

struct op_object {
    struct dispatcher base;
    PyObject *original; /* NULL unless `named` or `with_threads` made this op */
    PyObject *caller;   /* a str that begins each message */
    const char *caller_text;
    PyObject *library;               /* a capsule that keeps the schema alive */
    PyObject *keywords;              /* the arguments' names as Python spells them, interned */
    _Atomic(PyObject *) result_type; /* made on first use */
    const o3l_schema *schema;
    int positional_count;
    int thread_count;         /* 0 unless `with_threads` made this op */
    bool may_carry_gradients; /* a result may be an array of floats, or a handle */
};

struct handle_object {
    PyObject_HEAD
    struct handle *handle;
    PyObject *library; /* The handle's tag lives in it. */
    PyObject *sources; /* what it was made from, if PyTorch records gradients for that; or None */
};

#endif
