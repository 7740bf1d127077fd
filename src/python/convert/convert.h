/* Python objects to the runtime's values, and back. Each file calls only those listed above it. */
#ifndef PYTHON_CONVERT_CONVERT_H
#define PYTHON_CONVERT_CONVERT_H

#include "convert/context.h"
#include "convert/dtypes.h"

/* masks.c */
/* Refuses masked entries in the object, or in arrays up to `depth` levels of containers down. */
int refuse_masked(struct python_call *call, struct place place, PyObject *object, int depth);

/* dlpack.c */
int convert_dlpack(struct python_call *call, struct place place, PyObject *object,
                   o3l_value *value);
/* Steals the capsule. */
int convert_capsule(struct python_call *call, struct place place, PyObject *capsule,
                    o3l_value *value);
/* Reads the object through DLPack's table of C functions, which costs no capsule. NULL, with no
 * exception, if `exchange_api` is not such a table, or cannot give the object's memory. */
o3l_array *view_through_exchange(struct python_call *call, PyObject *exchange_api,
                                 PyObject *object);
/* Steals the array's data, which is from platform_allocate. Without the table, `from_dlpack` is
 * called with a capsule. */
PyObject *give_through_dlpack(const o3l_array *array, PyObject *exchange_api,
                              PyObject *from_dlpack);

/* hosts.c */
/* For an object of a type that the extension does not know. It may leave for a host, and it sets
 * PyTorch's hooks if the object is PyTorch's. */
int notice_host(struct python_call *call, PyObject *object);
PyObject *call_host(const struct python_call *call, PyObject *const *bound, int count);
bool is_tensor(const struct python_call *call, PyObject *object);
int convert_tensor(struct python_call *call, struct place place, PyObject *tensor,
                   o3l_value *value);
/* For an argument that is no array: puts NumPy's in the place of a tensor or a torch.dtype. */
int replace_host_value(struct python_call *call, struct place place, PyObject **object);
/* In a DataLoader's worker, makes one thread the default. */
int notice_data_loader(void);

/* types.c */
/* For ROUTE_TYPES: an array as (dtype name, shape), or `...` for a number that is not known. */
int convert_type(struct python_call *call, struct place place, PyObject *object, o3l_value *value);
/* What o3l_bind makes of the converted arguments. _open3dlike.pyi has the layout. */
PyObject *describe_binding(const struct python_call *call);

/* arguments.c */
int convert_argument(struct python_call *call, int position, PyObject *object);

/* results.c */
extern PyType_Spec handle_type_spec;
int check_result_type(PyObject *type);
/* Borrowed. */
PyObject *op_result_type(struct op_object *op);
PyObject *convert_results(struct python_call *call);
/* An argument that convert_argument has read, with each array copied. */
PyObject *argument_to_python(const struct python_call *call, const o3l_value *value);

#endif
