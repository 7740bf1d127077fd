/* How far two clouds confirm a pose between them. docs/methods/registration.md has the method. */
#ifndef CONFIDENCE_H
#define CONFIDENCE_H

#include "keys.h"

#define CONFIRMED 0.2

/* Start it with the surfaces alone. Their keys are chosen on first use, in scratch memory, and
 * serve any number of poses. */
struct confirmation {
    const struct surface *source, *target;
    struct keys source_keys, target_keys;
};

/* It may stop at a lower bound once that reaches `enough`. */
int find_confidence(o3l_call *call, struct confirmation *confirmation, const struct motion *motion,
                    double enough, double *confidence);

#endif
