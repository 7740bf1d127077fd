/* The balls are counted first. A ball is then that many nearest points, which arrive sorted, so the
 * core and the shell are two ranges of it. Only the sample is stored. */
#include "find_shell.h"

#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"

enum { PADDING_PER_TASK = 1 << 16 };

struct shell_search {
    const struct trees *trees;
    const struct shell *shell;
    const int64_t *ball_sizes;
    const struct search_output *output;
};

/* The points of a row that count: the first `core` of it, and more after a gap. */
struct members {
    struct row row;
    int64_t core, gap, count;
    const int64_t *priorities;
};

ALWAYS_INLINE int64_t place_of(const struct members *members, int64_t rank)
{
    return (rank < members->core ? rank : rank + members->gap) * members->row.step;
}

/* How many distances of the row are under the radius, or with `closed` at most that. */
static int64_t count_closer(struct row row, double radius, bool closed)
{
    real limit = (real)radius * (real)radius;
    int64_t low = 0, high = row.count;
    while (low < high) {
        int64_t middle = (low + high) / 2;
        real distance = row.distances[middle * row.step];
        if (closed ? distance <= limit : distance < limit)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool comes_before(const struct members *members, int64_t a, int64_t b)
{
    int64_t first = members->priorities[members->row.indices[place_of(members, a)]];
    int64_t second = members->priorities[members->row.indices[place_of(members, b)]];
    return first != second ? first < second : a < b;
}

/* Puts `rank` in the place of heap[hole], in a heap whose root comes last of all. */
static void sift_down(const struct members *members, int64_t *heap, int64_t size, int64_t hole,
                      int64_t rank)
{
    for (int64_t child; (child = 2 * hole + 1) < size; hole = child) {
        child += child + 1 < size && comes_before(members, heap[child], heap[child + 1]);
        if (!comes_before(members, rank, heap[child]))
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = rank;
}

/* Heap selection of the `size` members that come first, then a heap sort of them. */
static void select_by_priority(const struct members *members, int64_t *ranks, int64_t size)
{
    for (int64_t i = size - 1; i >= 0; i--)
        sift_down(members, ranks, size, i, i);
    for (int64_t rank = size; rank < members->count; rank++)
        if (comes_before(members, rank, ranks[0]))
            sift_down(members, ranks, size, 0, rank);
    for (int64_t end = size - 1; end > 0; end--) {
        int64_t last = ranks[0];
        sift_down(members, ranks, end, 0, ranks[end]);
        ranks[end] = last;
    }
}

static void sample_row(void *context, struct row row)
{
    const struct shell_search *job = context;
    const struct search *search = job->trees->search;
    const struct search_output *output = job->output;
    int64_t core = count_closer(row, job->shell->core_radius, true);
    int64_t begin = larger(core, count_closer(row, job->shell->min_radius, false));
    int64_t end = larger(begin, count_closer(row, job->shell->max_radius, false));
    struct members members = {row, core, begin - core, core + end - begin, job->shell->priorities};
    int64_t size = smaller(search->request.k, members.count);
    int64_t *indices = (int64_t *)output->indices->data + row.query * search->request.k;
    real *distances = (real *)output->distances->data + row.query * search->request.k;
    if (members.priorities && size)
        select_by_priority(&members, indices, size);
    for (int64_t i = 0; i < size; i++) {
        int64_t rank = members.priorities ? indices[i] : i * members.count / size;
        indices[i] = row.indices[place_of(&members, rank)];
        distances[i] = row.distances[place_of(&members, rank)];
    }
}

static int64_t ball_size(void *context, int64_t query)
{
    return ((const struct shell_search *)context)->ball_sizes[query];
}

static int sample_run(o3l_call *call, void *context, struct run run)
{
    const struct shell_search *job = context;
    return nearest_rows(call, job->trees, run,
                        (struct nearest_visitor){ball_size, sample_row, context});
}

static void copy_sample(void *context, int64_t from, int64_t to)
{
    const struct shell_search *job = context;
    int64_t k = job->trees->search->request.k;
    copy_entries(job->output, from * k, to * k, k);
}

static int pad_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct search_output *output = context;
    (void)call;
    for (int64_t i = begin; i < end; i++) {
        ((int64_t *)output->indices->data)[i] = -1;
        ((real *)output->distances->data)[i] = INFINITY;
    }
    return O3L_OK;
}

int VARIANT(find_shell)(o3l_call *call, const struct search *search, const struct shell *shell,
                        struct search_output *output)
{
    struct trees trees;
    int64_t query_count = search->layout.queries.count, pairs = 0;
    int64_t *ball_sizes = o3l_scratch_zeroed(call, query_count, sizeof *ball_sizes);
    if (!ball_sizes ||
        o3l_parallel_for(call, output->indices->size, PADDING_PER_TASK, pad_rows, output) ||
        VARIANT(trees_build)(call, &trees, search) ||
        VARIANT(count_within)(call, &trees, INT64_MAX, ball_sizes))
        return O3L_FAILED;
    for (int64_t query = 0; query < query_count; query++)
        pairs += ball_sizes[query];
    return VARIANT(for_each_distinct_run)(
        call, &trees, grain_for_rows(pairs / (query_count + 1)), sample_run, copy_sample,
        &(struct shell_search){&trees, shell, ball_sizes, output});
}
