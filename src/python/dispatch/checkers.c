/* The base of open3dlike.dispatch's checkers, and the cache of their answers.
 *
 * A cache entry is one atomic word: a type's version tag, the epoch, and the answer. Python gives a
 * tag to one state of one class and never again, so an entry needs no reference and no lock. */
#include "dispatch/checkers.h"

#include <structmember.h>

#include "hooks.h"
#include "lookup.h"

enum { ANSWER_BITS = 2, ANSWER_MASK = (1 << ANSWER_BITS) - 1 };

int read_epoch(const struct module_state *state, uint32_t *epoch)
{
    *epoch = state->epoch;
    PyObject *get_token = state->abc_token_getter;
    if (!get_token)
        return 0;
    /* Both counts only grow, so their sum changes whenever either does. */
    PyObject *token = PyObject_CallNoArgs(get_token);
    long long count = token ? PyLong_AsLongLong(token) : -1;
    Py_XDECREF(token);
    *epoch += (uint32_t)count;
    return count == -1 ? -1 : 0;
}

PyObject *advance_epoch(PyObject *module, PyObject *abc_token_getter)
{
    struct module_state *state = PyModule_GetState(module);
    PyObject *unset = NULL;
    if (abc_token_getter != Py_None &&
        atomic_compare_exchange_strong(&state->abc_token_getter, &unset, abc_token_getter))
        Py_INCREF(abc_token_getter);
    state->epoch++;
    Py_RETURN_NONE;
}

static uint64_t cache_key(uint32_t tag, uint32_t epoch)
{
    return (uint64_t)tag << 32 | (uint32_t)(epoch << ANSWER_BITS);
}

/* `classes` is NULL for any. */
COLD static match_type classify(const struct module_state *state, struct type_cache *cache,
                                PyObject *classes, PyTypeObject *type, uint32_t epoch)
{
    /* A class gets its tag when an attribute is first looked up. */
    if (has_attribute((PyObject *)type, "__init__") < 0)
        return MATCH_FAILED;
    uint32_t tag = type->tp_version_tag;
    PyObject *answer = call_hook(state->hooks.classify, "(OO)", type,
                                 classes ? classes : (PyObject *)&PyBaseObject_Type);
    long match = answer ? PyLong_AsLong(answer) : MATCH_FAILED;
    Py_XDECREF(answer);
    if (match != MATCH_FAILED && tag)
        cache->entries[tag % TYPE_CACHE_SIZE] = cache_key(tag, epoch) | (uint64_t)match;
    return (match_type)match;
}

static inline match_type check_type(const struct module_state *state, struct type_cache *cache,
                                    PyObject *classes, PyTypeObject *type, uint32_t epoch)
{
    uint32_t tag = type->tp_version_tag;
    uint64_t entry =
        atomic_load_explicit(&cache->entries[tag % TYPE_CACHE_SIZE], memory_order_relaxed);
    if (tag && (entry & ~(uint64_t)ANSWER_MASK) == cache_key(tag, epoch))
        return (match_type)(entry & ANSWER_MASK);
    Py_INCREF(type);
    match_type match = classify(state, cache, classes, type, epoch);
    Py_DECREF(type);
    return match;
}

match_type check_dispatchable(const struct module_state *state, PyObject *value, uint32_t epoch)
{
    return check_type(state, (struct type_cache *)&state->dispatchable, NULL, Py_TYPE(value),
                      epoch);
}

static struct checker *part(const struct checker *checker, Py_ssize_t place)
{
    return (struct checker *)PyTuple_GET_ITEM(checker->parts, place);
}

static match_type check_list(const struct checker *checker, PyObject *value, uint32_t epoch)
{
    if (!PyList_Check(value) && !PyTuple_Check(value))
        return NO_MATCH;
    match_type match = MATCH;
    /* A check may run Python code, which may change the list. */
    for (Py_ssize_t i = 0; match > NO_MATCH && i < Py_SIZE(value); i++) {
        PyObject *item =
            PyList_Check(value) ? list_item(value, i) : Py_NewRef(PyTuple_GET_ITEM(value, i));
        match = item ? combine_matches(match, check_value(part(checker, 0), item, epoch))
                     : MATCH_FAILED;
        Py_XDECREF(item);
    }
    return match;
}

static match_type check_union(const struct checker *checker, PyObject *value, uint32_t epoch)
{
    match_type best = NO_MATCH;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(checker->parts); i++) {
        match_type match = check_value(part(checker, i), value, epoch);
        if (match == MATCH_FAILED || match == MATCH_DISPATCHABLE)
            return match;
        best = match > best ? match : best;
    }
    return best;
}

/* `values` has one for each part. */
static match_type check_signature(const struct checker *checker, PyObject *values, uint32_t epoch)
{
    if (!PyTuple_Check(values) || PyTuple_GET_SIZE(values) != PyTuple_GET_SIZE(checker->parts))
        return NO_MATCH;
    match_type match = MATCH;
    for (Py_ssize_t i = 0; match > NO_MATCH && i < PyTuple_GET_SIZE(values); i++)
        match = combine_matches(match,
                                check_value(part(checker, i), PyTuple_GET_ITEM(values, i), epoch));
    return match;
}

match_type check_value(struct checker *checker, PyObject *value, uint32_t epoch)
{
    if (checker->kind == CHECK_INSTANCE)
        return check_type(checker->state, &checker->cache, checker->parts, Py_TYPE(value), epoch);
    if (Py_EnterRecursiveCall(" while checking a type"))
        return MATCH_FAILED;
    match_type match = checker->kind == CHECK_LIST    ? check_list(checker, value, epoch)
                       : checker->kind == CHECK_UNION ? check_union(checker, value, epoch)
                                                      : check_signature(checker, value, epoch);
    Py_LeaveRecursiveCall();
    return match;
}

static PyObject *checker_match(PyObject *self, PyObject *value)
{
    struct checker *checker = (struct checker *)self;
    uint32_t epoch;
    if (read_epoch(checker->state, &epoch) < 0)
        return NULL;
    match_type match = check_value(checker, value, epoch);
    return match == MATCH_FAILED ? NULL : PyLong_FromLong(match);
}

static PyObject *checker_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", NULL};
    const struct module_state *state = state_of(type);
    int kind;
    PyObject *parts;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "iO!", names, &kind, &PyTuple_Type, &parts))
        return NULL;
    bool opens_lists = kind == CHECK_LIST;
    bool valid = kind >= CHECK_INSTANCE && kind <= CHECK_SIGNATURE &&
                 (kind != CHECK_LIST || PyTuple_GET_SIZE(parts) == 1);
    for (Py_ssize_t i = 0; valid && kind != CHECK_INSTANCE && i < PyTuple_GET_SIZE(parts); i++) {
        valid = PyObject_TypeCheck(PyTuple_GET_ITEM(parts, i), state->checker_type);
        opens_lists |= valid && ((struct checker *)PyTuple_GET_ITEM(parts, i))->opens_lists;
    }
    if (!valid)
        return PyErr_Format(PyExc_TypeError, "%R are not the parts of such a checker", parts);
    struct checker *checker = (struct checker *)type->tp_alloc(type, 0);
    if (checker) {
        checker->kind = (enum checker_kind)kind;
        checker->opens_lists = opens_lists;
        checker->parts = Py_NewRef(parts);
        checker->state = state;
    }
    return (PyObject *)checker;
}

static int checker_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(((struct checker *)self)->parts);
    return 0;
}

static void checker_dealloc(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(((struct checker *)self)->parts);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef checker_members[] = {
    {"_parts", T_OBJECT, offsetof(struct checker, parts), READONLY, NULL},
    {0},
};

static PyMethodDef checker_methods[] = {{"_match", checker_match, METH_O, NULL}, {0}};

static PyType_Slot checker_slots[] = {
    {Py_tp_new, (void *)checker_new},         {Py_tp_traverse, (void *)checker_traverse},
    {Py_tp_dealloc, (void *)checker_dealloc}, {Py_tp_members, checker_members},
    {Py_tp_methods, checker_methods},         {0, NULL},
};

PyType_Spec checker_type_spec = {
    .name = "open3dlike._open3dlike.Checker",
    .basicsize = sizeof(struct checker),
    .flags =
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = checker_slots,
};
