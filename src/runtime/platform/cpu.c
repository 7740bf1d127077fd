/* The instruction set. This asks the processor itself, since __builtin_cpu_supports needs a support
 * library that not every toolchain links. */
#include <open3dlike/op.h>

#include "platform/platform.h"

#ifdef __x86_64__
#include <cpuid.h>

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

int platform_cpu_level(void)
{
    enum { SAVES_YMM = 0x6, SAVES_ZMM = 0xe6 };
    unsigned eax, ebx, ecx, edx, saved;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) ||
        !has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_POPCNT) ||
        !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
        return O3L_CPU_BASELINE;
    /* The registers that the system saves when it switches threads. */
    /* NOLINTNEXTLINE(portability-no-assembler): the intrinsic needs a flag for the whole file. */
    __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
    if (!has_all(saved, SAVES_YMM) || !has_all(ebx, bit_AVX2 | bit_BMI | bit_BMI2))
        return O3L_CPU_BASELINE;
    return has_all(saved, SAVES_ZMM) &&
                   has_all(ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL)
               ? O3L_CPU_AVX512
               : O3L_CPU_AVX2;
}

#else

int platform_cpu_level(void)
{
    return O3L_CPU_BASELINE;
}

#endif
