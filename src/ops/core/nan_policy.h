/* Rows with a NaN or infinite coordinate. An op that offers the choice declares
 *
 *   in its signature   *, str nan_policy='raise'
 *   in its contract    nan_policy: 'raise' | 'omit'
 *                      points: T[N, 3] finite unless nan_policy == 'omit'
 *
 * so the runtime does the raising. A kernel never reads the option: it always leaves such rows out,
 * which also keeps it safe if another thread writes NaN after the check. */
#ifndef NAN_POLICY_H
#define NAN_POLICY_H

#include <open3dlike/op.h>

O3L_CHOICES(nan_policy, NAN_RAISE, NAN_OMIT);

#define NAN_POLICY_DOC                                                                             \
    "@param nan_policy With 'omit', a row with a NaN or infinite coordinate is left out instead "  \
    "of being an error. Indices still count all rows.\n"

#endif
