/* A sample of the points between two radii, as pointops draws it. */
#ifndef FIND_SHELL_H
#define FIND_SHELL_H

#include "core/neighbors/first_within.h"

struct shell_sample {
    struct first_within shell; /* Its rows and counts are unset. Its k is that of the sample. */
    bool is_random;
    uint64_t seed;
    int64_t *indices; /* (Q, k), as are the distances */
    void *distances;
};

typedef int shell_kernel(o3l_call *call, const struct shell_sample *sample);
DECLARE_VARIANTS(shell_kernel, find_shell);

#endif
