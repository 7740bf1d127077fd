/* The graph is a row of bits for each match, so the neighbours that two share are counted by words.
 * Cliques grow greedily from the matches whose neighbours are most often each other's too. */
#include "cliques.h"

#include "core/integers.h"
#include "core/simd/arithmetic.h"
#include "core/solvers/models.h"

#if REAL_BYTES == 8

enum { WORD = 64, MATCHES_PER_TASK = 32, MOST_SEEDS = 100, LARGEST_CLIQUE = 20, REFITS = 2 };
enum { POINT = 0, NORMAL = 3, SIDE_COLUMNS = 6 };

#define MOST_COSINE_CHANGE 0.2
#define INLIER_CELLS 1.5

struct graph {
    struct matches *matches;
    int64_t count, words;
    double
        *columns; /* The source's side and then the target's, in cells. NaN fills the last word. */
    uint64_t *neighbors;
    int64_t *ranks;
    uint64_t *used, *members, *candidates; /* sets of matches */
    int64_t inliers[MOST_POSES];
};

/* Between one match and a vector of others, on one side. */
struct relation {
    vec length, cosines[3];
};

ALWAYS_INLINE struct relation relate(const double *columns, int64_t stride, int64_t one,
                                     int64_t others)
{
    vec squares = {0}, between = {0}, along_one = {0}, along_other = {0};
    UNROLLED_FOR (int64_t axis = 0; axis < 3; axis++) {
        const double *points = columns + (POINT + axis) * stride;
        const double *normals = columns + (NORMAL + axis) * stride;
        vec apart = load(points + others) - points[one], normal = load(normals + others);
        squares += apart * apart;
        between += normal * normals[one];
        along_one += apart * normals[one];
        along_other += apart * normal;
    }
    vec length = square_root(squares);
    return (struct relation){length,
                             {absolute(between), absolute(along_one), absolute(along_other)}};
}

static int link_matches(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct graph graph = *(const struct graph *)context;
    int64_t stride = graph.words * WORD;
    for (int64_t one = begin; one < end; one++)
        for (int64_t word = 0; word < graph.words; word++) {
            uint64_t bits = 0;
            for (int64_t i = 0; i < WORD; i += LANES) {
                struct relation a = relate(graph.columns, stride, one, word * WORD + i);
                struct relation b =
                    relate(graph.columns + SIDE_COLUMNS * stride, stride, one, word * WORD + i);
                vec slack = MOST_COSINE_CHANGE * a.length * b.length;
                ivec fits = (absolute(a.length - b.length) < 1) & (a.length > 2) &
                            (absolute(a.cosines[0] - b.cosines[0]) < MOST_COSINE_CHANGE);
                UNROLLED_FOR (int j = 1; j < 3; j++)
                    fits &= absolute(a.cosines[j] * b.length - b.cosines[j] * a.length) < slack;
                bits |= (uint64_t)lanes_of(fits) << i;
            }
            graph.neighbors[one * graph.words + word] = bits;
        }
    return O3L_OK;
}

/* The first member of a set from `from` on, or the number of matches. */
ALWAYS_INLINE int64_t next_in(const struct graph *graph, const uint64_t *set, int64_t from)
{
    for (int64_t word = from / WORD; word < graph->words; word++, from = 0)
        if (set[word] >> from % WORD)
            return word * WORD + from % WORD + __builtin_ctzll(set[word] >> from % WORD);
    return graph->count;
}

#define FOR_EACH_IN(match, graph, set)                                                             \
    for (int64_t match = next_in(graph, set, 0); (match) < (graph)->count;                         \
         (match) = next_in(graph, set, (match) + 1))

ALWAYS_INLINE const uint64_t *neighbors_of(const struct graph *graph, int64_t match)
{
    return graph->neighbors + match * graph->words;
}

ALWAYS_INLINE int64_t count_common(const struct graph *graph, const uint64_t *a, const uint64_t *b)
{
    int64_t count = 0;
    for (int64_t word = 0; word < graph->words; word++)
        count += __builtin_popcountll(a[word] & b[word]);
    return count;
}

ALWAYS_INLINE void add_to(uint64_t *set, int64_t match)
{
    set[match / WORD] |= UINT64_C(1) << match % WORD;
}

static int rank_matches(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct graph graph = *(const struct graph *)context;
    for (int64_t one = begin; one < end; one++) {
        int64_t rank = 0;
        FOR_EACH_IN(other, &graph, neighbors_of(&graph, one))
        rank += count_common(&graph, neighbors_of(&graph, one), neighbors_of(&graph, other));
        graph.ranks[one] = rank;
    }
    return O3L_OK;
}

/* Sets the members, always adding the candidate with most neighbours among the candidates. */
static void grow_clique(const struct graph *graph, int64_t seed)
{
    memset(graph->members, 0, (size_t)graph->words * sizeof *graph->members);
    memset(graph->candidates, 0xff, (size_t)graph->words * sizeof *graph->candidates);
    for (int64_t size = 0, next = seed, most = 0; most >= 0 && size < LARGEST_CLIQUE; size++) {
        add_to(graph->members, next);
        for (int64_t word = 0; word < graph->words; word++)
            graph->candidates[word] &= neighbors_of(graph, next)[word];
        most = -1;
        FOR_EACH_IN(match, graph, graph->candidates)
        {
            int64_t common = count_common(graph, graph->candidates, neighbors_of(graph, match));
            next = common > most ? match : next;
            most = larger(most, common);
        }
    }
}

static void fit_members(const struct graph *graph, struct model *model)
{
    struct moments moments = {0};
    FOR_EACH_IN(match, graph, graph->members)
    {
        struct xyz from = minus(row_at(&graph->matches->source, match), model->from);
        struct xyz to = minus(row_at(&graph->matches->target, match), model->to);
        moments.count++;
        moments.from = plus(moments.from, from);
        moments.to = plus(moments.to, to);
        add_outer(&moments.products, to, from);
    }
    VARIANT(motion_of_moments)(&moments, model);
}

/* Makes them the members, and returns their number. */
static int64_t find_inliers(const struct graph *graph, const struct motion *motion)
{
    const struct matches *matches = graph->matches;
    double limit = INLIER_CELLS * matches->cell;
    memset(graph->members, 0, (size_t)graph->words * sizeof *graph->members);
    for (int64_t match = 0; match < graph->count; match++) {
        struct xyz error =
            minus(moved(motion, row_at(&matches->source, match)), row_at(&matches->target, match));
        graph->members[match / WORD] |= (uint64_t)(dot(error, error) < limit * limit)
                                        << match % WORD;
    }
    return count_common(graph, graph->members, graph->members);
}

static void list_pose(struct graph *graph, const struct motion *motion, int64_t inliers)
{
    struct matches *matches = graph->matches;
    if (matches->pose_count == MOST_POSES && inliers <= graph->inliers[MOST_POSES - 1])
        return;
    matches->pose_count += matches->pose_count < MOST_POSES;
    int64_t place = matches->pose_count - 1;
    for (; place && graph->inliers[place - 1] < inliers; place--) {
        matches->poses[place] = matches->poses[place - 1];
        graph->inliers[place] = graph->inliers[place - 1];
    }
    matches->poses[place] = *motion;
    graph->inliers[place] = inliers;
}

static void try_seed(struct graph *graph, int64_t seed)
{
    struct model model = {.from = row_at(&graph->matches->source, seed),
                          .to = row_at(&graph->matches->target, seed)};
    grow_clique(graph, seed);
    int64_t inliers = count_common(graph, graph->members, graph->members);
    for (int refit = 0; refit < REFITS && inliers >= 3; refit++) {
        fit_members(graph, &model);
        inliers = find_inliers(graph, &model.motion);
    }
    /* A pose whose inliers are mostly those of earlier ones is one of those again. */
    if (inliers < 3 || 2 * count_common(graph, graph->members, graph->used) > inliers)
        return;
    list_pose(graph, &model.motion, inliers);
    FOR_EACH_IN(match, graph, graph->members)
    {
        add_to(graph->used, match);
        graph->ranks[match] = 0;
    }
}

static void fill_side(const struct graph *graph, double *columns, const struct rows *points,
                      const struct rows *normals)
{
    int64_t stride = graph->words * WORD;
    for (int64_t match = 0; match < stride; match++) {
        struct xyz point = {NAN, NAN, NAN}, normal = point;
        if (match < graph->count) {
            point = scaled(row_at(points, match), 1 / graph->matches->cell);
            normal = row_at(normals, match);
        }
        const double values[] = {point.x, point.y, point.z, normal.x, normal.y, normal.z};
        for (int64_t column = 0; column < SIDE_COLUMNS; column++)
            columns[column * stride + match] = values[column];
    }
}

int VARIANT(find_clique_poses)(o3l_call *call, struct matches *matches)
{
    int64_t count = matches->source.count, words = pieces_of(count, WORD);
    uint64_t *sets = o3l_scratch_zeroed(call, 3 * words, sizeof *sets);
    struct graph graph = {.matches = matches,
                          .count = count,
                          .words = words,
                          .columns =
                              o3l_scratch(call, words * WORD * 2 * SIDE_COLUMNS, sizeof(double)),
                          .neighbors = o3l_scratch(call, count * words, sizeof(uint64_t)),
                          .ranks = o3l_scratch(call, count, sizeof(int64_t))};
    if (!sets || !graph.columns || !graph.neighbors || !graph.ranks)
        return O3L_FAILED;
    graph.used = sets, graph.members = sets + words, graph.candidates = sets + 2 * words;
    fill_side(&graph, graph.columns, &matches->source, &matches->source_normals);
    fill_side(&graph, graph.columns + SIDE_COLUMNS * words * WORD, &matches->target,
              &matches->target_normals);
    if (o3l_parallel_for(call, count, MATCHES_PER_TASK, link_matches, &graph) ||
        o3l_parallel_for(call, count, MATCHES_PER_TASK, rank_matches, &graph))
        return O3L_FAILED;
    for (int tries = 0; count && tries < MOST_SEEDS; tries++) {
        int64_t seed = 0;
        for (int64_t match = 1; match < count; match++)
            seed = graph.ranks[match] > graph.ranks[seed] ? match : seed;
        if (!graph.ranks[seed])
            break;
        graph.ranks[seed] = 0;
        try_seed(&graph, seed);
        if (o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

#endif
