/* A set of points that gives them back in ascending order: a bit for each point, and two levels
 * above with a bit for each word below that is not zero. */
#ifndef MARKS_H
#define MARKS_H

#include <open3dlike/op.h>

struct marks {
    uint64_t *points, *words, *groups;
    int64_t group_words;
};

static inline int marks_allocate(o3l_call *call, struct marks *marks, int64_t point_count)
{
    int64_t point_words = point_count / 64 + 1, word_words = point_words / 64 + 1;
    marks->group_words = word_words / 64 + 1;
    marks->points =
        o3l_scratch_zeroed(call, point_words + word_words + marks->group_words, sizeof(uint64_t));
    if (!marks->points)
        return O3L_FAILED;
    marks->words = marks->points + point_words;
    marks->groups = marks->words + word_words;
    return O3L_OK;
}

static inline void marks_add(struct marks marks, uint64_t point)
{
    marks.points[point >> 6] |= (uint64_t)1 << (point & 63);
    marks.words[point >> 12] |= (uint64_t)1 << (point >> 6 & 63);
    if (marks.group_words > 1)
        marks.groups[point >> 18] |= (uint64_t)1 << (point >> 12 & 63);
}

/* Writes up to `most` of the points, lowest first, and empties the set. */
static inline void marks_take(struct marks marks, int64_t *indices, int64_t most)
{
    if (marks.group_words == 1) /* So few words are quicker to read than to mark. */
        marks.groups[0] = ~(uint64_t)0 >> (64 - (marks.groups - marks.words));
    for (int64_t i = 0, count = 0; i < marks.group_words; i++) {
        for (uint64_t groups = marks.groups[i]; groups; groups &= groups - 1) {
            int64_t group = 64 * i + __builtin_ctzll(groups);
            for (uint64_t words = marks.words[group]; words; words &= words - 1) {
                int64_t word = 64 * group + __builtin_ctzll(words);
                for (uint64_t bits = marks.points[word]; bits && count < most; bits &= bits - 1)
                    indices[count++] = 64 * word + __builtin_ctzll(bits);
                marks.points[word] = 0;
            }
            marks.words[group] = 0;
        }
        marks.groups[i] = 0;
    }
}

#endif
