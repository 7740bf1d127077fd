/* The parts of messages that say what a contract wanted. */
#ifndef EXPLAIN_H
#define EXPLAIN_H

#include "check/frame.h"

/* ", where N = 5 (from points)" for the known names in the expression or the shapes. */
void explain_expression(struct text *text, const struct frame *frame, const struct expr *expr);
void explain_shape(struct text *text, const struct frame *frame, const struct shape *shape);
/* What to write instead, if the array has one of the usual wrong shapes for rows of points. */
void suggest_reshape(struct text *text, const struct frame *frame, const struct parameter *argument,
                     int rank, const int64_t *axes);

#endif
