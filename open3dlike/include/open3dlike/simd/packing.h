/* AVX2 has no compress instruction. For each set of lanes, these give the permutation of 32-bit
 * words that brings those lanes to the front. */
#ifndef PACKING_H
#define PACKING_H

#include <stdint.h>

extern __attribute__((visibility("hidden"))) int32_t packing_of_8[256][8], packing_of_4[16][8];

#endif
