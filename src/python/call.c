/* One call from Python: bind, convert, run without the GIL, and return. */
#include "call.h"

#include "call/memory.h"
#include "convert/arrays.h"
#include "convert/convert.h"
#include "dispatch/dispatch.h"
#include "lookup.h"

/* Up to here a linear_time op is over sooner than another thread could make use of the GIL. */
enum { TINY_ELEMENTS = 4096 };
/* The same for an op that takes a handle, and so does far more for each element. */
enum { TINY_ELEMENTS_WITH_HANDLE = 16 };
enum { FEW_ELEMENTS = 256 };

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
static bool take_allocation(const struct python_call *call, struct product *product, bool succeeded)
{
    if (succeeded)
        product->array.data = PyArray_DATA((PyArrayObject *)product->owner);
    else if (PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear(); /* The runtime's message names the result. */
    leave_python(call);
    return succeeded;
}

static bool allocate(void *context, struct product *product)
{
    const struct python_call *call = context;
    enter_python(call);
    PyArray_Descr *descr = dtype_to_numpy(call->op->base.state, product->array.dtype);
    product->owner = PyArray_NewFromDescr(&PyArray_Type, descr, product->array.rank,
                                          (npy_intp *)product->shape, NULL, NULL, 0, NULL);
    return take_allocation(context, product, product->owner != NULL);
}

static bool shrink(void *context, struct product *product)
{
    enter_python(context);
    PyArray_Dims shape = {(npy_intp *)product->shape, product->array.rank};
    PyObject *none = PyArray_Resize(product->owner, &shape, 0, NPY_CORDER);
    Py_XDECREF(none);
    return take_allocation(context, product, none != NULL);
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
    if (!call->thread) /* It looked tiny, and has now run for a while. */
        call->thread = PyEval_SaveThread();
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

static int raise_binding(const struct op_object *op, const char *problem, PyObject *name)
{
    PyErr_Format(PyExc_TypeError, "%s() %s '%S'", op->caller_text, problem, name);
    return -1;
}

/* Leaves NULL where one takes its default. */
static int bind_arguments(const struct op_object *op, PyObject *const *args, Py_ssize_t count,
                          PyObject *keywords, enum route route, PyObject **bound)
{
    const o3l_schema *schema = op->schema;
    /* A host passes even keyword-only arguments by position. */
    if (count > (route == ROUTE_NUMPY ? op->positional_count : schema->argument_count)) {
        PyErr_Format(PyExc_TypeError, "%s() takes at most %d positional arguments, got %zd",
                     op->caller_text, op->positional_count, count);
        return -1;
    }
    int total = schema->argument_count;
    for (int i = 0; i < total; i++)
        bound[i] = i < count ? args[i] : NULL;
    for (Py_ssize_t i = 0; keywords && i < PyTuple_GET_SIZE(keywords); i++) {
        PyObject *keyword = PyTuple_GET_ITEM(keywords, i);
        Py_ssize_t place = find_keyword(op->keywords, keyword);
        if (place == NOWHERE)
            return raise_binding(op, "got an unexpected keyword argument", keyword);
        if (bound[place])
            return raise_binding(op, "got multiple values for argument", keyword);
        bound[place] = args[count + i];
    }
    for (Py_ssize_t i = count; i < total; i++)
        if (!bound[i] && !schema->arguments[i].default_value)
            return raise_binding(op, "is missing the required argument",
                                 PyTuple_GET_ITEM(op->keywords, i));
    return 0;
}

static bool is_tiny(const struct frame *frame, int64_t elements)
{
    if (!frame->schema->linear_time)
        return false;
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const o3l_value *value = &frame->args[i];
        if (value->kind == O3L_KIND_LIST ||
            (value->kind == O3L_KIND_ARRAY && value->array->size > elements))
            return false;
    }
    return true;
}

/* Asking where we are costs a little, so only calls that could be worth a second thread ask. */
static int update_worker_count(struct frame *frame, const struct op_object *op)
{
    if (op->thread_count) {
        frame->caller.call.worker_count = op->thread_count;
        return 0;
    }
    int64_t elements = 0;
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const o3l_value *value = &frame->args[i];
        if (value->kind == O3L_KIND_ARRAY)
            elements |= value->array->size;
        else if (value->kind == O3L_KIND_LIST)
            elements |= FEW_ELEMENTS;
    }
    if (elements < FEW_ELEMENTS)
        return 0;
    int status = notice_data_loader();
    frame->caller.call.worker_count = o3l_get_num_threads();
    return status;
}

static inline int convert_at(struct python_call *call, int position, PyObject *object)
{
    const struct parameter *parameter = &call->op->schema->arguments[position];
    if (!object || object == Py_None || parameter->kind != O3L_KIND_ARRAY || parameter->is_list)
        return convert_argument(call, position, object);
    call->frame.args[position] = (o3l_value){.kind = O3L_KIND_ARRAY};
    return convert_to_array(call, (struct place){parameter, NOWHERE}, object,
                            &call->frame.args[position]);
}

static inline PyObject *convert_and_run(struct python_call *call, PyObject *const *bound, int count)
{
    for (int i = 0; i < count; i++)
        if (convert_at(call, i, bound[i]) < 0)
            return call->route == ROUTE_THROUGH_HOST ? call_host(call, bound, count) : NULL;
    static const struct embedder for_tensors = {plain_allocate, plain_shrink, platform_free, watch};
    if (call->route != ROUTE_NUMPY)
        call->frame.embedder = &for_tensors;
    if (call->has_handle || !is_tiny(&call->frame, TINY_ELEMENTS)) {
        if (find_listener(call) < 0 || update_worker_count(&call->frame, call->op) < 0)
            return NULL;
        if (!call->has_handle || !is_tiny(&call->frame, TINY_ELEMENTS_WITH_HANDLE))
            call->thread = PyEval_SaveThread();
    }
    int status = frame_run(&call->frame);
    enter_python(call);
    if (status == O3L_OK)
        return call->has_reported && report(call, -1, -1) < 0 ? NULL : convert_results(call);
    raise_failure(call);
    return NULL;
}

static inline void start_call(struct python_call *call, PyObject *op, enum route route)
{
    static const struct embedder embedder = {allocate, shrink, release, watch};
    call->route = route;
    call->op = (struct op_object *)op;
    call->kept = NULL;
    call->thread = NULL;
    call->listener = NULL;
    call->has_reported = call->has_handle = false;
    frame_start(&call->frame, call->op->schema, &embedder, call);
    call->frame.name = call->op->caller_text;
    arena_start_in(&call->frame.caller.scratch, call->first_scratch, sizeof call->first_scratch);
}

static inline PyObject *finish_call(struct python_call *call, PyObject *result)
{
    if (call->kept)
        release_kept(call, !result);
    frame_finish(&call->frame);
    return result;
}

static PyObject *op_run(PyObject *self, PyObject *const *args, Py_ssize_t given, PyObject *keywords,
                        enum route route)
{
    const struct op_object *op = (struct op_object *)self;
    PyObject *bound[MAX_ARGUMENTS];
    int count = op->schema->argument_count;
    bool is_bound = !keywords && given == count && count == op->positional_count;
    if (!is_bound && bind_arguments(op, args, given, keywords, route, bound) < 0)
        return NULL;
    struct python_call call;
    start_call(&call, self, route);
    return finish_call(&call, convert_and_run(&call, is_bound ? args : bound, count));
}

PyObject *op_call_directly(PyObject *self, PyObject *const *args, Py_ssize_t count)
{
    if (!hooks_of(self)->tensor_type)
        return PyErr_Format(PyExc_RuntimeError, "call_directly needs open3dlike.torch");
    return op_run(self, args, count, NULL, ROUTE_DIRECT);
}

PyObject *op_call_by_place(PyObject *self, PyObject *const *args, Py_ssize_t given)
{
    const struct op_object *op = (struct op_object *)self;
    PyObject *bound[MAX_ARGUMENTS];
    int count = op->schema->argument_count;
    if (given != count)
        return PyErr_Format(PyExc_TypeError, "%s: takes %d values, got %zd", op->caller_text, count,
                            given);
    for (int i = 0; i < count; i++)
        bound[i] = args[i] == op->base.state->left_out ? NULL : args[i];
    struct python_call call;
    start_call(&call, self, ROUTE_NUMPY);
    return finish_call(&call, convert_and_run(&call, bound, count));
}

PyObject *op_bind(PyObject *self, PyObject *const *args, Py_ssize_t given, PyObject *keywords)
{
    const struct op_object *op = (struct op_object *)self;
    PyObject *bound[MAX_ARGUMENTS];
    if (bind_arguments(op, args, given, keywords, ROUTE_NUMPY, bound) < 0)
        return NULL;
    int count = op->schema->argument_count;
    PyObject *values = PyTuple_New(count);
    for (int i = 0; values && i < count; i++)
        PyTuple_SET_ITEM(values, i, Py_NewRef(bound[i] ? bound[i] : op->base.state->left_out));
    return values;
}

PyObject *op_bind_types(PyObject *self, PyObject *const *args, Py_ssize_t given)
{
    const struct op_object *op = (struct op_object *)self;
    PyObject *bound[MAX_ARGUMENTS];
    int count = op->schema->argument_count, status = 0;
    if (bind_arguments(op, args, given, NULL, ROUTE_TYPES, bound) < 0)
        return NULL;
    struct python_call call;
    start_call(&call, self, ROUTE_TYPES);
    for (int i = 0; status == 0 && i < count; i++)
        status = convert_argument(&call, i, bound[i]);
    return finish_call(&call, status == 0 ? describe_binding(&call) : NULL);
}

PyObject *op_convert_argument(PyObject *self, PyObject *args)
{
    const struct op_object *op = (struct op_object *)self;
    int place;
    PyObject *object;
    if (!PyArg_ParseTuple(args, "iO", &place, &object))
        return NULL;
    if (place < 0 || place >= op->schema->argument_count)
        return PyErr_Format(PyExc_IndexError, "%s has no argument %d", op->schema->name, place);
    struct python_call call;
    start_call(&call, self, ROUTE_DIRECT);
    if (object == op->base.state->left_out)
        object = NULL;
    if (convert_argument(&call, place, object) < 0)
        return finish_call(&call, NULL);
    return finish_call(&call, object && op->schema->arguments[place].kind == O3L_KIND_HANDLE
                                  ? Py_NewRef(object)
                                  : argument_to_python(&call, &call.frame.args[place]));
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
