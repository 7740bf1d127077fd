/* Every short name that version 1 documented, beside names that it left free for its users. */
#include <open3dlike/simd/arithmetic.h>

enum { clamp, any_lane, sum_of_lanes, VECTOR_REGISTERS };

real VARIANT(documented_names)(real *x)
{
    vec v = multiply_add(absolute(load(x)), load_first(x, LANES - 1), splat(1));
    ivec is_large = v > 2;
    v = choose(is_large, square_root(v), round_down(v));
    store(x, minimum(v, maximum(v, splat(0))));
    store_packed(x, v, 1);
    store_first(x, v, 1);
    return highest(v) - lowest(v);
}
