/* The choice of a metric whose distances are never squared. An op that offers it declares
 *
 *   in its signature   *, str metric='euclidean'
 *   in its contract    NORM_CONTRACT
 */
#ifndef NORM_H
#define NORM_H

#include "core/neighbors/search.h"

O3L_CHOICES(norm, NORM_EUCLIDEAN, NORM_L1, NORM_LINF);

#define NORM_CONTRACT "metric: 'euclidean' | 'L1' | 'Linf'\n"
#define NORM_DOC                                                                                   \
    "@param metric 'L1' sums the differences along the axes (Manhattan), and 'Linf' takes the "    \
    "greatest (Chebyshev).\n"

static inline struct search_request norm_request(o3l_argument metric, int64_t k, double radius)
{
    struct search_request request = euclidean_request(k, radius);
    if (metric->choice != NORM_EUCLIDEAN) {
        request.metric = metric->choice == NORM_L1 ? L1 : LINF;
        request.take_roots = false;
    }
    return request;
}

#endif
