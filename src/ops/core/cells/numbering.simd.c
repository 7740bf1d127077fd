#include "numbering.h"

#include "core/simd/simd.h"

#if REAL_BYTES == 4

static uint32_t marks_of_word(const int32_t *representatives, int64_t first, int64_t count)
{
    uint32_t marks = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        const real *from = (const real *)(representatives + first + i);
        ivec given = (ivec)(count - i < LANES ? load_first(from, count - i) : load(from));
        lane_set own =
            lanes_of(given < 0) | lanes_of(given - lane_numbers() == (int32_t)(first + i));
        marks |= (own & lanes_below(count - i)) << i;
    }
    return marks;
}

static uint32_t without_outside(const struct grouping *grouping, int64_t first, uint32_t marks)
{
    for (uint32_t rest = marks; rest; rest &= rest - 1) {
        const int32_t *cell = grouping->cells + (first + __builtin_ctz(rest)) * grouping->dims;
        bool outside = false;
        for (int axis = 0; axis < grouping->dims; axis++)
            outside |= cell[axis] == OUTSIDE;
        marks ^= (uint32_t)outside << __builtin_ctz(rest);
    }
    return marks;
}

int VARIANT(mark_representatives)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering *numbering = context;
    const struct grouping grouping = *numbering->grouping;
    int64_t count = 0;
    for (int64_t first = begin; first < end; first += POINTS_PER_WORD) {
        uint32_t marks =
            marks_of_word(grouping.voxel_of, first, smaller(end - first, POINTS_PER_WORD));
        if (grouping.skips_outside)
            marks = without_outside(&grouping, first, marks);
        numbering->words[first / POINTS_PER_WORD].marks = marks;
        count += __builtin_popcount(marks);
    }
    numbering->piece_splits[begin / POINTS_PER_PIECE + 1] = count;
    return O3L_OK;
}

int VARIANT(list_representatives)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering *numbering = context;
    const struct grouping grouping = *numbering->grouping;
    int64_t voxel = numbering->piece_splits[begin / POINTS_PER_PIECE];
    int64_t stop = numbering->piece_splits[begin / POINTS_PER_PIECE + 1];
    for (int64_t first = begin; first < end; first += POINTS_PER_WORD) {
        struct rank_word *word = numbering->words + first / POINTS_PER_WORD;
        word->marks_before = (int32_t)voxel;
        /* Whole vectors would reach into the next piece's voxels, or past the last point. */
        if (stop - voxel < POINTS_PER_WORD) {
            for (uint32_t rest = word->marks; rest; rest &= rest - 1, voxel++) {
                int32_t point = grouping.first[voxel] = (int32_t)first + __builtin_ctz(rest);
                if (grouping.sizes)
                    grouping.sizes[voxel] = -grouping.voxel_of[point];
            }
            continue;
        }
        UNROLLED_FOR (int64_t i = 0; i < POINTS_PER_WORD; i += LANES) {
            lane_set marks = word->marks >> i & ALL_LANES;
            store_packed(grouping.first + voxel, (vec)(lane_numbers() + (int32_t)(first + i)),
                         marks);
            if (grouping.sizes)
                store_packed(grouping.sizes + voxel,
                             (vec) - (ivec)load(grouping.voxel_of + first + i), marks);
            voxel += lane_count(marks);
        }
    }
    return O3L_OK;
}

ALWAYS_INLINE void rank_each(const struct rank_word *words, int32_t *voxel_of, int64_t begin,
                             int64_t end, bool skips_outside)
{
    for (int64_t i = begin; i < end; i++) {
        uint32_t representative = voxel_of[i] < 0 ? (uint32_t)i : (uint32_t)voxel_of[i];
        int32_t voxel = rank_of(words, representative);
        if (skips_outside) {
            uint32_t marks = words[representative / POINTS_PER_WORD].marks;
            voxel |= (int32_t)(marks >> representative % POINTS_PER_WORD & 1) - 1;
        }
        voxel_of[i] = voxel;
    }
}

int VARIANT(rank_representatives)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct numbering *numbering = context;
    if (numbering->grouping->skips_outside)
        rank_each(numbering->words, numbering->grouping->voxel_of, begin, end, true);
    else
        rank_each(numbering->words, numbering->grouping->voxel_of, begin, end, false);
    return O3L_OK;
}

#endif
