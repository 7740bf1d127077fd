#include "max_pool.h"

#include "core/segments/tiles.h"

ALWAYS_INLINE void pool_pair(const struct max_pool *pool, int64_t row, int64_t source)
{
    const real *features = (const real *)pool->features + source * pool->channels;
    real *pooled = (real *)pool->pooled + row * pool->channels;
    for (int64_t c = 0; c < pool->channels; c += LANES) {
        int64_t width = smaller(pool->channels - c, LANES);
        vec value = load_lanes(features + c, width), best = load_lanes(pooled + c, width);
        store_lanes(pooled + c,
                    choose((value > best) | (value != value), value, best), // NOLINT: NaN wins
                    width);
    }
}

ALWAYS_INLINE void unpool_pair(const struct max_pool *pool, int64_t input, int64_t output)
{
    const real *features = (const real *)pool->features + input * pool->channels;
    const real *pooled = (const real *)pool->pooled + output * pool->channels;
    const real *shares = (const real *)pool->pooled_gradient + output * pool->channels;
    real *sums = (real *)pool->gradient + input * pool->channels;
    for (int64_t c = 0; c < pool->channels; c += LANES) {
        int64_t width = smaller(pool->channels - c, LANES);
        ivec wins = load_lanes(features + c, width) == load_lanes(pooled + c, width);
        vec share = choose(wins, load_lanes(shares + c, width), splat(0));
        store_lanes(sums + c, load_lanes(sums + c, width) + share, width);
    }
}

ALWAYS_INLINE int for_each_pair(o3l_call *call, struct max_pool pool, int64_t begin, int64_t end,
                                bool backward)
{
    real *results = backward ? pool.gradient : pool.pooled;
    int64_t end_row = first_row_from_work(&pool.pairs, end), tally = 0;
    for (int64_t row = first_row_from_work(&pool.pairs, begin); row < end_row; row++) {
        memset(results + row * pool.channels, 0, (size_t)pool.channels * sizeof(real));
        int64_t stop = split_at(&pool.pairs, row + 1);
        for (int64_t pair = split_at(&pool.pairs, row), last = -1; pair < stop; pair++) {
            /* A repeated pair counts once. In the inverted list, repeats are side by side. */
            int64_t source = source_at(&pool.pairs, pair);
            if (!backward)
                pool_pair(&pool, row, source);
            else if (source != last)
                unpool_pair(&pool, row, source);
            last = source;
            if (o3l_poll_after(call, &tally, pool.channels / 16 + 1) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

int VARIANT(pool_rows)(o3l_call *call, void *max_pool, int64_t begin, int64_t end)
{
    return for_each_pair(call, *(const struct max_pool *)max_pool, begin, end, false);
}

int VARIANT(unpool_rows)(o3l_call *call, void *max_pool, int64_t begin, int64_t end)
{
    return for_each_pair(call, *(const struct max_pool *)max_pool, begin, end, true);
}
