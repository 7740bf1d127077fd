/* Type checkers, which open3dlike/dispatch.py builds. */
#ifndef PYTHON_DISPATCH_CHECKERS_H
#define PYTHON_DISPATCH_CHECKERS_H

#include "objects.h"

/* The values of dispatch.MatchType. */
typedef int match_type;
enum { MATCH_FAILED = -1, NO_MATCH, MATCH, MATCH_DISPATCHABLE };

enum checker_kind { CHECK_INSTANCE, CHECK_LIST, CHECK_UNION, CHECK_SIGNATURE };

struct checker {
    PyObject_HEAD
    enum checker_kind kind;
    bool opens_lists;
    PyObject *parts; /* a tuple: classes for CHECK_INSTANCE, and else checkers */
    const struct module_state *state;
    struct type_cache cache;
};

/* Cached answers hold as long as the epoch stays the same. */
extern PyType_Spec checker_type_spec;
int read_epoch(const struct module_state *state, uint32_t *epoch);
PyObject *advance_epoch(PyObject *module, PyObject *abc_token_getter);
match_type check_value(struct checker *checker, PyObject *value, uint32_t epoch);
/* MATCH_DISPATCHABLE or MATCH. */
match_type check_dispatchable(const struct module_state *state, PyObject *value, uint32_t epoch);

/* What several checks that must all pass come to. */
static inline match_type combine_matches(match_type a, match_type b)
{
    return b <= NO_MATCH || b > a ? b : a;
}

#endif
