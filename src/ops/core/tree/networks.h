/* Sorting networks over vectors, which sort each lane by itself. `order` is a function that leaves
 * the lower of what its two arguments point to in the first. */
#ifndef NETWORKS_H
#define NETWORKS_H

#include "core/simd/simd.h"

#define SORT_EIGHT(items, order)                                                                   \
    do {                                                                                           \
        static const uint8_t pairs[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6}, \
                                           {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5}, \
                                           {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};                \
        UNROLLED_FOR (size_t pair = 0; pair < sizeof pairs / sizeof *pairs; pair++)                \
            order(&(items)[pairs[pair][0]], &(items)[pairs[pair][1]]);                             \
    } while (0)

/* For a power of two of items that rise and then fall, or any rotation of such. */
#define SORT_BITONIC(items, count, order)                                                          \
    do {                                                                                           \
        UNROLLED_FOR (int step = (count) / 2; step > 0; step /= 2)                                 \
            UNROLLED_FOR (int item = 0; item < (count); item++)                                    \
                if (!(item & step))                                                                \
                    order(&(items)[item], &(items)[item + step]);                                  \
    } while (0)

#endif
