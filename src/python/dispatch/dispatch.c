/* Choosing and calling a target, for ops and for overridable Python functions. */
#include "dispatch/dispatch.h"

#include <structmember.h>

#include "hooks.h"
#include "lookup.h"

/* Where a call has the argument that one checker looks at. */
struct argument_source {
    Py_ssize_t position; /* PY_SSIZE_T_MAX if it is keyword-only */
    PyObject *keyword;   /* NULL if it is positional-only */
    PyObject *fallback;  /* its default, or NULL */
};

struct target {
    PyVarObject ob_base;
    PyObject *function;
    struct checker *signature;
    PyObject *described_sources; /* owns what `sources` points to */
    int reach;
    struct argument_source sources[];
};

struct arguments {
    PyObject *const *values;
    Py_ssize_t positional_count;
    PyObject *keywords;
};

static PyObject *find_value(const struct argument_source *source, struct arguments given)
{
    if (source->position < given.positional_count)
        return given.values[source->position];
    Py_ssize_t place =
        given.keywords && source->keyword ? find_keyword(given.keywords, source->keyword) : NOWHERE;
    return place == NOWHERE ? source->fallback : given.values[given.positional_count + place];
}

static match_type check_target(const struct target *target, struct arguments given, uint32_t epoch)
{
    match_type match = MATCH;
    for (Py_ssize_t i = 0; match > NO_MATCH && i < Py_SIZE(target); i++) {
        PyObject *checker = PyTuple_GET_ITEM(target->signature->parts, i);
        PyObject *value = find_value(&target->sources[i], given);
        match = value ? combine_matches(match, check_value((struct checker *)checker, value, epoch))
                      : NO_MATCH;
    }
    return match;
}

/* MATCH if no target can be chosen, which this finds out in the same time however many there are.
 */
static match_type find_dispatchable(const struct dispatcher *dispatcher, struct arguments given,
                                    uint32_t epoch)
{
    int reach = dispatcher->reach;
    Py_ssize_t count =
        given.positional_count + (given.keywords ? PyTuple_GET_SIZE(given.keywords) : 0);
    match_type match = reach & REACHES_DEFAULTS ? MATCH_DISPATCHABLE : MATCH;
    for (Py_ssize_t i = 0; match == MATCH && i < count; i++) {
        PyObject *value = given.values[i];
        if (reach & REACHES_ITEMS && (PyList_Check(value) || PyTuple_Check(value)))
            return MATCH_DISPATCHABLE;
        if (!is_plain(value))
            match = check_dispatchable(dispatcher->state, value, epoch);
    }
    return match;
}

/* Sets a borrowed *chosen, or leaves it NULL. */
static int choose_target(PyObject *self, PyObject *targets, struct arguments given, uint32_t epoch,
                         PyObject **chosen)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(targets); i++) {
        const struct target *target = (struct target *)PyTuple_GET_ITEM(targets, i);
        match_type match = check_target(target, given, epoch);
        if (match == MATCH_FAILED)
            return -1;
        if (match != MATCH_DISPATCHABLE)
            continue;
        if (*chosen && *chosen != target->function) {
            Py_XDECREF(call_hook(hooks_of(self)->raise_ambiguity, "(OOO)", self, *chosen,
                                 target->function));
            return -1;
        }
        *chosen = target->function;
    }
    return 0;
}

PyObject *dispatch_call(PyObject *self, PyObject *const *args, size_t flagged_count,
                        PyObject *keywords, vectorcallfunc native)
{
    const struct dispatcher *dispatcher = (struct dispatcher *)self;
    struct arguments given = {args, PyVectorcall_NARGS(flagged_count), keywords};
    uint32_t epoch;
    match_type match = read_epoch(dispatcher->state, &epoch) < 0
                           ? MATCH_FAILED
                           : find_dispatchable(dispatcher, given, epoch);
    if (match != MATCH_DISPATCHABLE)
        return match == MATCH_FAILED ? NULL : native(self, args, flagged_count, keywords);

    /* Our reference keeps the target alive, even if it unregisters itself. */
    PyObject *targets = dispatcher_get_targets(self, NULL), *chosen = NULL, *result = NULL;
    if (targets && choose_target(self, targets, given, epoch, &chosen) == 0) {
        if (!chosen) {
            result = Py_NewRef(Py_NotImplemented);
        } else if (!Py_EnterRecursiveCall(" while dispatching")) { /* It may be `self` again. */
            result = PyObject_Vectorcall(chosen, args, flagged_count, keywords);
            Py_LeaveRecursiveCall();
        }
    }
    Py_XDECREF(targets);
    if (result != Py_NotImplemented)
        return result;
    Py_DECREF(result);
    return native(self, args, flagged_count, keywords);
}

PyObject *dispatcher_register(PyObject *self, PyObject *args, PyObject *types)
{
    PyObject *function = Py_None;
    if (!PyArg_UnpackTuple(args, "register", 0, 1, &function))
        return NULL;
    return call_hook(hooks_of(self)->register_target, "(OON)", self, function,
                     types ? Py_NewRef(types) : PyDict_New());
}

PyObject *dispatcher_unregister(PyObject *self, PyObject *function)
{
    return call_hook(hooks_of(self)->unregister_target, "(OO)", self, function);
}

PyObject *dispatcher_get_targets(PyObject *self, void *unused)
{
    (void)unused;
    PyObject *targets;
    Py_BEGIN_CRITICAL_SECTION(self);
    targets = Py_XNewRef(((struct dispatcher *)self)->targets);
    Py_END_CRITICAL_SECTION();
    return targets ? targets : PyTuple_New(0);
}

int dispatcher_set_targets(PyObject *self, PyObject *targets, void *unused)
{
    (void)unused;
    struct dispatcher *dispatcher = (struct dispatcher *)self;
    bool valid = targets && PyTuple_CheckExact(targets);
    int reach = 0;
    for (Py_ssize_t i = 0; valid && i < PyTuple_GET_SIZE(targets); i++) {
        valid = Py_IS_TYPE(PyTuple_GET_ITEM(targets, i), dispatcher->state->target_type);
        reach |= valid ? ((struct target *)PyTuple_GET_ITEM(targets, i))->reach : 0;
    }
    if (!valid) {
        PyErr_SetString(PyExc_TypeError, "_targets must be a tuple of targets");
        return -1;
    }
    PyObject *earlier;
    Py_BEGIN_CRITICAL_SECTION(self);
    earlier = dispatcher->targets;
    dispatcher->targets = Py_NewRef(targets);
    dispatcher->reach = reach;
    Py_END_CRITICAL_SECTION();
    Py_XDECREF(earlier);
    return 0;
}

int dispatcher_traverse(PyObject *self, visitproc visit, void *arg)
{
    struct dispatcher *dispatcher = (struct dispatcher *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(dispatcher->dict);
    Py_VISIT(dispatcher->targets);
    return 0;
}

/* Any other cycle runs through a dict or a class, which can clear themselves. */
int dispatcher_clear(PyObject *self)
{
    Py_CLEAR(((struct dispatcher *)self)->targets);
    return 0;
}

void dispatcher_dealloc(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    PyObject_ClearWeakRefs(self);
    dispatcher_clear(self);
    Py_XDECREF(((struct dispatcher *)self)->dict);
    type->tp_free(self);
    Py_DECREF(type);
}

/* Target(function, signature, sources), with (position, keyword[, default]) for each checker. */
static PyObject *target_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", "", "", NULL};
    PyObject *function, *sources;
    struct checker *signature;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OO!O!", names, &function,
                                     state_of(type)->checker_type, &signature, &PyTuple_Type,
                                     &sources))
        return NULL;
    Py_ssize_t count = PyTuple_GET_SIZE(sources);
    if (signature->kind != CHECK_SIGNATURE || PyTuple_GET_SIZE(signature->parts) != count)
        return PyErr_Format(PyExc_TypeError, "a target needs one source for each checker");
    struct target *target = (struct target *)type->tp_alloc(type, count);
    if (!target)
        return NULL;
    target->function = Py_NewRef(function);
    target->signature = (struct checker *)Py_NewRef((PyObject *)signature);
    target->described_sources = Py_NewRef(sources);
    target->reach = REACHES_ARGUMENTS | (signature->opens_lists ? REACHES_ITEMS : 0);
    for (Py_ssize_t i = 0; i < count; i++) {
        struct argument_source *source = &target->sources[i];
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(sources, i), "nO|O", &source->position,
                              &source->keyword, &source->fallback)) {
            Py_DECREF(target);
            return NULL;
        }
        if (source->position < 0)
            source->position = PY_SSIZE_T_MAX;
        if (!PyUnicode_Check(source->keyword))
            source->keyword = NULL;
        if (source->fallback && !is_plain(source->fallback))
            target->reach |= REACHES_DEFAULTS;
    }
    return (PyObject *)target;
}

static int target_traverse(PyObject *self, visitproc visit, void *arg)
{
    struct target *target = (struct target *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(target->function);
    Py_VISIT(target->signature);
    Py_VISIT(target->described_sources);
    return 0;
}

static void target_dealloc(PyObject *self)
{
    struct target *target = (struct target *)self;
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    Py_XDECREF(target->function);
    Py_XDECREF(target->signature);
    Py_XDECREF(target->described_sources);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyMemberDef target_members[] = {
    {"function", T_OBJECT, offsetof(struct target, function), READONLY, NULL},
    {0},
};

static PyType_Slot target_slots[] = {
    {Py_tp_new, (void *)target_new},
    {Py_tp_traverse, (void *)target_traverse},
    {Py_tp_dealloc, (void *)target_dealloc},
    {Py_tp_members, target_members},
    {0, NULL},
};

PyType_Spec target_type_spec = {
    .name = "open3dlike._open3dlike.Target",
    .basicsize = sizeof(struct target),
    .itemsize = sizeof(struct argument_source),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = target_slots,
};
