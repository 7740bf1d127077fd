/* From representatives to voxels, in independent pieces. A bitmap marks the representatives, and
 * the voxel of a point is the rank of its representative there: the number of marks before it. */
#ifndef NUMBERING_H
#define NUMBERING_H

#include "grouping.h"

enum { POINTS_PER_WORD = 32 };

struct rank_word {
    uint32_t marks;
    int32_t marks_before;
};

struct numbering {
    struct grouping *grouping; /* `voxel_of` holds the representatives at first */
    struct rank_word *words;
    int64_t *piece_splits; /* of marks, in pieces of POINTS_PER_PIECE points */
};

static inline int32_t rank_of(const struct rank_word *words, uint32_t point)
{
    struct rank_word word = words[point / POINTS_PER_WORD];
    uint32_t earlier = ((uint32_t)1 << point % POINTS_PER_WORD) - 1;
    return word.marks_before + __builtin_popcount(word.marks & earlier);
}

/* The three passes over the points. The first sets the marks, and counts those of each piece. The
 * second sets `marks_before`, `first` and `sizes`, and the third `voxel_of`. */
typedef int numbering_task(o3l_call *call, void *numbering, int64_t begin, int64_t end);
DECLARE_VARIANTS(numbering_task, mark_representatives);
DECLARE_VARIANTS(numbering_task, list_representatives);
DECLARE_VARIANTS(numbering_task, rank_representatives);

#endif
