#ifndef RUNTIME_ARGUMENTS_H
#define RUNTIME_ARGUMENTS_H

#include "check/frame.h"

/* Sets an argument to a copy of `value`, or to its default if that is NULL. */
int frame_set_argument(struct frame *frame, int place, const o3l_value *value);
/* The same for all, of which the first `count` are given. */
int frame_set_arguments(struct frame *frame, const o3l_value *const *args, int32_t count);
/* Checks an array from outside for what NumPy's always have, and sets its size. */
int admit_array(struct frame *frame, struct place place, o3l_array *array);

#endif
