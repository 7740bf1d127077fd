#ifndef RANDOM_H
#define RANDOM_H

#include <stdint.h>

/* SplitMix64's output function: a bijection whose results pass for random. */
static inline uint64_t mix_bits(uint64_t bits)
{
    bits += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

#endif
