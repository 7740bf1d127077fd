/* Element types in NumPy's terms and in ours. */
#ifndef PYTHON_CONVERT_DTYPES_H
#define PYTHON_CONVERT_DTYPES_H

#include "state.h"

/* 0 if we have no such type. */
static inline o3l_dtype dtype_from_numpy(const PyArray_Descr *descr)
{
    static const o3l_dtype by_number[NPY_HALF + 1] = {
        [NPY_BOOL] = O3L_BOOL,
        [NPY_BYTE] = O3L_I8,
        [NPY_UBYTE] = O3L_U8,
        [NPY_SHORT] = O3L_I16,
        [NPY_USHORT] = O3L_U16,
        [NPY_INT] = O3L_I32,
        [NPY_UINT] = O3L_U32,
        [NPY_LONG] = sizeof(long) == 8 ? O3L_I64 : O3L_I32,
        [NPY_ULONG] = sizeof(long) == 8 ? O3L_U64 : O3L_U32,
        [NPY_LONGLONG] = O3L_I64,
        [NPY_ULONGLONG] = O3L_U64,
        [NPY_HALF] = O3L_F16,
        [NPY_FLOAT] = O3L_F32,
        [NPY_DOUBLE] = O3L_F64,
        [NPY_CFLOAT] = O3L_C64,
        [NPY_CDOUBLE] = O3L_C128,
    };
    if (descr->type_num >= NPY_USERDEF)
        return strcmp(descr->typeobj->tp_name, "ml_dtypes.bfloat16") == 0 ? O3L_BF16 : 0;
    return descr->type_num >= 0 && descr->type_num <= NPY_HALF ? by_number[descr->type_num] : 0;
}

/* NumPy has no bfloat16, so its bits are held as uint16. */
static inline void find_descriptors(struct module_state *state)
{
    /* In the order of dtype_at. */
    static const int numbers[DTYPE_COUNT] = {
        NPY_BOOL,  NPY_UINT8, NPY_INT8,  NPY_UINT16, NPY_INT16,  NPY_UINT32,  NPY_INT32, NPY_UINT64,
        NPY_INT64, NPY_HALF,  NPY_FLOAT, NPY_DOUBLE, NPY_CFLOAT, NPY_CDOUBLE, NPY_UINT16};
    for (int i = 0; i < DTYPE_COUNT; i++) {
        state->descriptors[i] = PyArray_DescrFromType(numbers[i]);
        Py_DECREF(state->descriptors[i]);
    }
}

/* A new reference. */
static inline PyArray_Descr *dtype_to_numpy(const struct module_state *state, o3l_dtype dtype)
{
    return (PyArray_Descr *)Py_NewRef(
        (PyObject *)state->descriptors[__builtin_ctz(dtype_bit(dtype))]);
}

#endif
