/* A sample of the points between two radii. */
#ifndef FIND_SHELL_H
#define FIND_SHELL_H

#include "core/neighbors/output.h"

struct shell {
    /* A point counts if min_radius <= d < max_radius, or if d <= core_radius. */
    double min_radius, max_radius, core_radius;
    const int64_t *priorities; /* One for each point, or NULL for evenly spaced ranks. */
};

/* Fills padded rows. The search's closed ball must hold all points that count. */
typedef int shell_kernel(o3l_call *call, const struct search *search, const struct shell *shell,
                         struct search_output *output);
DECLARE_VARIANTS(shell_kernel, find_shell);

#endif
