/* The state of one call from Python: what it keeps alive, and how it raises. */
#ifndef PYTHON_CONVERT_CONTEXT_H
#define PYTHON_CONVERT_CONTEXT_H

#include "objects.h"

/* A reference that lasts as long as the call. */
struct kept {
    struct kept *next;
    PyObject *object;
};

enum route {
    ROUTE_NUMPY,
    ROUTE_TENSORS,      /* An array argument is a tensor, so the results will be. */
    ROUTE_THROUGH_HOST, /* A framework must see this call. Conversion stops, with no exception. */
    ROUTE_DIRECT,       /* The framework has seen it. */
    ROUTE_TYPES         /* Nothing runs: arrays are given by their dtypes and shapes. */
};

struct python_call {
    struct frame frame;
    enum route route;
    struct op_object *op;
    struct kept *kept;
    PyObject *host;        /* for ROUTE_THROUGH_HOST: what takes the call over */
    PyThreadState *thread; /* set while the GIL is released */
    PyObject *listener;    /* NULL for none */
    bool has_reported, has_handle;
    _Alignas(64) char first_scratch[8 << 10]; /* spares a small call any malloc */
};

static inline bool may_leave_for_host(const struct python_call *call)
{
    return call->route == ROUTE_NUMPY || call->route == ROUTE_TENSORS;
}

/* Stops the conversion. `host` must last as long as the call. */
static inline int leave_for_host(struct python_call *call, PyObject *host)
{
    call->route = ROUTE_THROUGH_HOST;
    call->host = host;
    return -1;
}

/* Steals `object`, which may be NULL after an error. */
int keep_for_call(struct python_call *call, PyObject *object);
void release_kept(struct python_call *call, bool failed);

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

#endif
