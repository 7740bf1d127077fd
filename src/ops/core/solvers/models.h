/* Planes and motions from three rows, or from sums. For the f64 variants of *.simd.c files. */
#ifndef MODELS_H
#define MODELS_H

#include "consensus.h"
#include "core/simd/simd.h"

/* Both return whether they set the model: not if the rows are degenerate or it is not admitted. */
bool VARIANT(model_of_triple)(const struct consensus *consensus, const struct xyz from[3],
                              const struct xyz to[3], struct model *model);
bool VARIANT(refit_model)(const struct consensus *consensus, const struct moments *moments,
                          struct model *model);

#endif
