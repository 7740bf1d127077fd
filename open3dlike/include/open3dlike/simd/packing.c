#include "packing.h"

_Alignas(64) int32_t packing_of_8[256][8], packing_of_4[16][8];

__attribute__((constructor)) static void fill_packing_tables(void)
{
    for (int lanes = 0; lanes < 256; lanes++)
        for (int word = 0, of_8 = 0, of_4 = 0; word < 8; word++) {
            if (lanes >> word & 1)
                packing_of_8[lanes][of_8++] = word;
            if (lanes < 16 && lanes >> word / 2 & 1)
                packing_of_4[lanes][of_4++] = word;
        }
}
