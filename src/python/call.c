/* One call from Python: bind, convert, run without the GIL, and return. */
#include "dispatch.h"

#include "../runtime/platform.h"

/* Up to here a linear_time op is over sooner than another thread could make use of the GIL. */
enum { TINY_ELEMENTS = 4096 };
enum { FEW_ELEMENTS = 256 };

int keep_for_call(struct python_call *call, PyObject *object)
{
    if (!object)
        return -1;
    struct kept *kept = frame_take(&call->frame, sizeof *kept);
    if (!kept) {
        Py_DECREF(object);
        return raise_failure(call);
    }
    *kept = (struct kept){call->kept, object};
    call->kept = kept;
    return 0;
}

/* A DLPack deleter may run Python code, which must not see our exception. */
static void release_kept(struct python_call *call, bool failed)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (failed)
        PyErr_Fetch(&type, &value, &traceback);
    for (struct kept *kept = call->kept; kept; kept = kept->next)
        Py_DECREF(kept->object);
    if (failed)
        PyErr_Restore(type, value, traceback);
}

static void enter_python(const struct python_call *call)
{
    if (call->thread)
        PyEval_RestoreThread(call->thread);
}

static void leave_python(const struct python_call *call)
{
    if (call->thread)
        PyEval_SaveThread();
}

/* NumPy allocates, so that results own their data and its tracing and memory handlers apply. */
static bool adopt(const struct python_call *call, struct product *product, bool succeeded)
{
    if (succeeded)
        product->array.data = PyArray_DATA((PyArrayObject *)product->owner);
    else
        PyErr_Clear(); /* The runtime's message names the result. */
    leave_python(call);
    return succeeded;
}

static bool allocate(void *context, struct product *product)
{
    enter_python(context);
    PyArray_Descr *descr = PyArray_DescrFromType(dtype_to_numpy(product->array.dtype));
    product->owner = PyArray_NewFromDescr(&PyArray_Type, descr, product->array.rank,
                                          (npy_intp *)product->shape, NULL, NULL, 0, NULL);
    return adopt(context, product, product->owner != NULL);
}

static bool shrink(void *context, struct product *product)
{
    enter_python(context);
    PyArray_Dims shape = {(npy_intp *)product->shape, product->array.rank};
    PyObject *none = PyArray_Resize(product->owner, &shape, 0, NPY_CORDER);
    Py_XDECREF(none);
    return adopt(context, product, none != NULL);
}

static void release(void *owner)
{
    Py_DECREF((PyObject *)owner);
}

static int find_listener(struct python_call *call)
{
    PyObject *listener;
    if (PyContextVar_Get(call->op->base.state->progress_listener, NULL, &listener) < 0)
        return -1;
    if (listener == Py_None) {
        Py_DECREF(listener);
        return 0;
    }
    call->listener = listener;
    return keep_for_call(call, listener);
}

static int report(struct python_call *call, long long done, long long total)
{
    call->has_reported = true;
    PyObject *answer =
        PyObject_CallFunction(call->listener, "sLL", call->op->schema->name, done, total);
    Py_XDECREF(answer);
    return answer ? 0 : -1;
}

static int watch(void *context, int64_t done, int64_t total)
{
    struct python_call *call = context;
    /* Only the main thread runs signal handlers. And a daemon thread that asked for the GIL during
     * shutdown would be ended with its helpers still at work on its stack. */
    if (!platform_on_main_thread() && (!call->listener || Py_IsFinalizing()))
        return 0;
    enter_python(call);
    int interrupted =
        PyErr_Occurred() || PyErr_CheckSignals() || (call->listener && report(call, done, total));
    leave_python(call);
    return interrupted;
}

Py_ssize_t find_keyword(PyObject *names, PyObject *keyword)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyTuple_GET_ITEM(names, i) == keyword)
            return i;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyUnicode_Compare(PyTuple_GET_ITEM(names, i), keyword) == 0)
            return i;
    return NOWHERE;
}

static int raise_binding(const struct op_object *op, const char *problem, PyObject *name)
{
    PyErr_Format(PyExc_TypeError, "%s() %s '%S'", op->schema->name, problem, name);
    return -1;
}

/* Gives the number of arguments, or -1. Leaves NULL where one takes its default. */
static int bind(const struct op_object *op, PyObject *const *args, Py_ssize_t count,
                PyObject *keywords, enum route route, PyObject **bound)
{
    const o3l_schema *schema = op->schema;
    /* PyTorch passes even keyword-only arguments by position. */
    if (count > (route == ROUTE_DIRECT ? schema->argument_count : op->positional_count)) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments, got %zd",
                     schema->name, op->positional_count, count);
        return -1;
    }
    int total = schema->argument_count;
    for (int i = 0; i < total; i++)
        bound[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        Py_ssize_t place = find_keyword(op->argument_names, keyword);
        if (place == NOWHERE)
            return raise_binding(op, "got an unexpected keyword argument", keyword);
        if (bound[place])
            return raise_binding(op, "got multiple values for argument", keyword);
        bound[place] = args[count + i];
    }
    for (Py_ssize_t i = count; i < total; i++)
        if (!bound[i] && !schema->arguments[i].default_value)
            return raise_binding(op, "is missing the required argument",
                                 PyTuple_GET_ITEM(op->argument_names, i));
    return total;
}

static bool is_tiny(const struct frame *frame)
{
    if (!frame->schema->linear_time)
        return false;
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const o3l_value *value = &frame->args[i];
        if (value->kind == O3L_KIND_LIST ||
            (value->kind == O3L_KIND_ARRAY && value->array->size > TINY_ELEMENTS))
            return false;
    }
    return true;
}

/* Asking where we are costs a little, so only calls that could be worth a second thread ask. */
static void settle_worker_count(struct frame *frame)
{
    int64_t elements = 0;
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const o3l_value *value = &frame->args[i];
        if (value->kind == O3L_KIND_ARRAY)
            elements |= value->array->size;
        else if (value->kind == O3L_KIND_LIST)
            elements |= FEW_ELEMENTS;
    }
    if (elements >= FEW_ELEMENTS) {
        notice_data_loader();
        frame->caller.call.worker_count = o3l_get_num_threads();
    }
}

static PyObject *convert_and_run(struct python_call *call, PyObject *const *bound, int count)
{
    for (int i = 0; i < count; i++)
        if (convert_argument(call, i, bound[i]) < 0)
            return call->route == ROUTE_THROUGH_TORCH ? call_through_torch(call, bound, count)
                                                      : NULL;
    if (!is_tiny(&call->frame)) {
        if (find_listener(call) < 0)
            return NULL;
        settle_worker_count(&call->frame);
        call->thread = PyEval_SaveThread();
    }
    int status = frame_run(&call->frame);
    enter_python(call);
    if (status == O3L_OK)
        return call->has_reported && report(call, -1, -1) < 0 ? NULL : convert_results(call);
    raise_failure(call);
    return NULL;
}

PyObject *op_run(PyObject *self, PyObject *const *args, Py_ssize_t given, PyObject *keywords,
                 enum route route)
{
    static const struct embedder embedder = {allocate, shrink, release, watch};
    struct op_object *op = (struct op_object *)self;
    PyObject *bound[MAX_ARGUMENTS];
    int count = bind(op, args, given, keywords, route, bound);
    if (count < 0)
        return NULL;
    struct python_call call;
    call.route = route;
    call.op = op;
    call.kept = NULL;
    call.thread = NULL;
    call.listener = NULL;
    call.has_reported = false;
    frame_start(&call.frame, op->schema, &embedder, &call);
    PyObject *result = convert_and_run(&call, bound, count);
    release_kept(&call, !result);
    frame_finish(&call.frame);
    return result;
}

PyObject *op_call_native(PyObject *self, PyObject *const *args, size_t flagged_count,
                         PyObject *keywords)
{
    return op_run(self, args, PyVectorcall_NARGS(flagged_count), keywords, ROUTE_NUMPY);
}

PyObject *op_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords)
{
    return may_dispatch((struct dispatcher *)self, args, flagged_count, keywords)
               ? dispatch_call(self, args, flagged_count, keywords, op_call_native)
               : op_call_native(self, args, flagged_count, keywords);
}
