/* Holding a call to its contract. */
#ifndef VALIDATE_H
#define VALIDATE_H

#include "check/frame.h"

/* Leaves the arguments as the op is to see them. */
int validate_arguments(struct frame *frame);
/* Its first half, which reads no array's contents. */
int validate_types(struct frame *frame);

#endif
