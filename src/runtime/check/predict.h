/* What the contract says of a result, once the arguments have bound their sizes. */
#ifndef PREDICT_H
#define PREDICT_H

#include "check/frame.h"

/* As the fields of an o3l_type. */
struct prediction {
    int rank;
    int64_t lengths[O3L_MAX_RANK];
    const char *formulas[O3L_MAX_RANK];
};

/* 0 if the rule leaves the op a choice. */
o3l_dtype predict_dtype(const struct frame *frame, const struct rule *rule);
void predict_shape(const struct frame *frame, const struct rule *rule, struct prediction *shape);
/* The least of the size's bounds that apply and can be evaluated, or O3L_UNKNOWN. */
int64_t predict_at_most(const struct frame *frame, int size);

#endif
