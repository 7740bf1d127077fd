/* Planes and motions from three rows, or from sums. For the f64 variants of *.simd.c files. */
#ifndef MODELS_H
#define MODELS_H

#include "consensus.h"
#include "core/simd/simd.h"

/* Both return whether they set the model: not if the rows allow none or it is not admitted. */
bool VARIANT(model_of_triple)(const struct consensus *consensus, const struct xyz from[3],
                              const struct xyz to[3], struct model *model);
bool VARIANT(refit_model)(const struct consensus *consensus, const struct moments *moments,
                          struct model *model);

/* The best motion for moments of one row or more, which are relative to the model's places. */
void VARIANT(motion_of_moments)(const struct moments *moments, struct model *model);

/* If a refitted motion has a long axis, this finds the turn about it again, from the inliers' own
 * offsets. One far point makes such an axis, and leaves the others only the last digits of a sum.
 */
int VARIANT(turn_about_long_axis)(o3l_call *call, const struct consensus *consensus,
                                  struct model *model);

#endif
