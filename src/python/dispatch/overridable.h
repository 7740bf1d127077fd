/* A Python function with the `register` and `unregister` of an op. */
#ifndef PYTHON_DISPATCH_OVERRIDABLE_H
#define PYTHON_DISPATCH_OVERRIDABLE_H

#include "state.h"

extern PyType_Spec overridable_type_spec;

#endif
