/* Python objects to the runtime's values, and back. Each file calls only those listed above it. */
#ifndef PYTHON_CONVERT_CONVERT_H
#define PYTHON_CONVERT_CONVERT_H

#include "convert/context.h"
#include "convert/dtypes.h"

/* masks.c */
/* Refuses masked entries in the object, or in arrays up to `depth` levels of containers down. */
int refuse_masked(struct python_call *call, struct place place, PyObject *object, int depth);
/* A lazy array, a data frame or a sequence in a form whose masks NumPy keeps; else the object. */
PyObject *unwrap_container(PyObject *object);

/* dlpack.c */
int convert_dlpack(struct python_call *call, struct place place, PyObject *object,
                   o3l_value *value);
/* Steals the capsule. */
int convert_capsule(struct python_call *call, struct place place, PyObject *capsule,
                    o3l_value *value);

/* tensors.c */
enum torch_type { TORCH_TENSOR, TORCH_DTYPE, TORCH_NUMBER };
/* 1, 0 or -1. The next three functions may be used only after a 1, or after load_torch_hooks. */
int is_from_torch(struct python_call *call, PyObject *object, enum torch_type which);
int convert_tensor(struct python_call *call, struct place place, PyObject *tensor,
                   o3l_value *value);
/* Steals the ndarray. */
PyObject *tensor_from_ndarray(const struct python_call *call, PyObject *ndarray, o3l_dtype dtype);
PyObject *call_through_torch(const struct python_call *call, PyObject *const *bound, int count);
int load_torch_hooks(const struct module_state *state);
/* For an argument that is no array: puts NumPy's in the place of a tensor or a torch.dtype. */
int replace_torch_value(struct python_call *call, struct place place, PyObject **object);
/* In a DataLoader's worker, makes one thread the default. */
int notice_data_loader(void);

/* arguments.c */
int convert_argument(struct python_call *call, int position, PyObject *object);

/* results.c */
extern PyType_Spec handle_type_spec;
/* Borrowed. */
PyObject *op_result_type(struct op_object *op);
PyObject *convert_results(struct python_call *call);
/* An argument that convert_argument has read, with each array copied into a tensor. */
PyObject *argument_to_python(const struct python_call *call, const o3l_value *value);

#endif
