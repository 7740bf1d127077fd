/* Counts and sums the inliers of a model. For the f64 variants of *.simd.c files. */
#ifndef SCORING_H
#define SCORING_H

#include "consensus.h"
#include "core/simd/simd.h"

enum { BLOCK = 256, ROWS_PER_TASK = 1 << 14 };

/* Rows as columns: x, y and z of `from`, and then of `to`. NaN fills the last vectors. */
struct block {
    _Alignas(64) double columns[6][BLOCK];
    int64_t count;
};

struct scoring {
    struct consensus *consensus;
    int64_t count;
    double limit;                 /* of a plane's residual, or of the square of a motion's */
    struct moments *task_moments; /* room for each ROWS_PER_TASK */
};

/* Sets the count, and fills the last vectors. */
void VARIANT(end_block)(struct block *block, int64_t count);
/* As many of the rows from `first` up to `end` as fit. */
void VARIANT(load_block)(const struct consensus *consensus, int64_t first, int64_t end,
                         struct block *block);
int64_t VARIANT(count_inliers)(const struct scoring *scoring, const struct block *block,
                               const struct motion *motion);
/* Over all rows, for the consensus's model. Also sets its inliers. */
int VARIANT(sum_inliers)(o3l_call *call, struct scoring *scoring, struct moments *all);

#endif
