/* Limits, sums and row splits, of an int, a float or a converted array. */
#ifndef CONTENTS_H
#define CONTENTS_H

#include "check/frame.h"

int check_splits(struct frame *frame, struct place place, const o3l_array *array);
int check_limits(struct frame *frame, struct place place, const o3l_value *value);

#endif
