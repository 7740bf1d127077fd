/* A large item is loaded in chunks, into staging columns. A node is then a list of fragments, one
 * from each chunk that has points of it, and splitting it partitions each fragment in place. So the
 * fragments are independent work, and points move far only once, when each subtree is gathered at
 * the end. Fragments stay in the order of the chunks, which makes the whole a stable partition.
 *
 * If no item is large enough for several chunks, the forest's own columns are the staging ones. */
#include "top.h"

#include "core/integers.h"
#include "load.h"

enum { CHUNK_VALUES = 1 << 17, LEAST_CHUNK = 1 << 12, LEAST_CHUNKS = 8 };

struct top_node {
    struct open_node open; /* `node` is NULL for the points of an item that are not finite. */
    struct cut cut;
    int64_t begin; /* in the forest's columns */
    struct span *fragments;
    int64_t fragment_count;
    int32_t *left_counts; /* of each fragment */
};

/* Some fragments of one node: the work of a task. */
struct piece {
    struct top_node *owner;
    int64_t first, count;
};

struct top {
    struct forest *forest, staging;
    struct cloud cloud;
    int64_t chunk, subtree_size;
    struct top_node *large, *finished;
    int64_t large_count, finished_count;
    char *pairs; /* Room for the children of `pairs_left` more nodes. */
    int64_t pairs_left;
    struct piece *pieces;
    char *sides; /* For each piece, the nodes that fit its left and right points, and a spare. */
};

static struct node *side_of(const struct top *top, int64_t piece, int side)
{
    return (struct node *)(top->sides + (3 * piece + side) * node_bytes(top->cloud.dims));
}

static void include_node(struct node *node, const struct node *part, int64_t dims)
{
    if (!part->count)
        return;
    for (int64_t i = 0; i < 2 * dims; i++)
        if (!node->count || (i < dims ? part->box[i] < node->box[i] : part->box[i] > node->box[i]))
            node->box[i] = part->box[i];
    node->box[2 * dims] = 0;
    if (!node->count || part->lowest_index < node->lowest_index)
        node->lowest_index = part->lowest_index;
    node->count += part->count;
}

static int fit_sides(o3l_call *call, const struct top *top, int64_t piece, struct span fragment,
                     int32_t left_count, int side_count)
{
    struct node *part = side_of(top, piece, 2);
    for (int side = 0; side < side_count; side++) {
        part->begin = fragment.begin + side * left_count;
        part->count = side ? fragment.count - left_count : left_count;
        if (part->count && VARIANT(node_fit)(call, &top->staging, part) != O3L_OK)
            return O3L_FAILED;
        include_node(side_of(top, piece, side), part, top->cloud.dims);
    }
    return O3L_OK;
}

/* Loading is a split too: finite points go left. */
static int load_piece(o3l_call *call, void *context, int64_t number, int64_t end)
{
    (void)end;
    const struct top *top = context;
    struct piece piece = top->pieces[number];
    side_of(top, number, 0)->count = side_of(top, number, 1)->count = 0;
    for (int64_t i = piece.first; i < piece.first + piece.count; i++) {
        struct span fragment = piece.owner->fragments[i];
        int32_t *finite_count = &piece.owner->left_counts[i];
        if (VARIANT(load_span)(call, &top->staging, top->cloud.points, fragment, finite_count) ||
            fit_sides(call, top, number, fragment, *finite_count, 1))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int split_piece(o3l_call *call, void *context, int64_t number, int64_t end)
{
    (void)end;
    const struct top *top = context;
    struct piece piece = top->pieces[number];
    const struct top_node *owner = piece.owner;
    side_of(top, number, 0)->count = side_of(top, number, 1)->count = 0;
    for (int64_t i = piece.first; i < piece.first + piece.count; i++) {
        int64_t left_count = owner->left_counts[i];
        if (owner->cut.rule != IN_HALVES &&
            VARIANT(partition_span)(call, &top->staging, owner->fragments[i], owner->cut,
                                    &left_count))
            return O3L_FAILED;
        owner->left_counts[i] = (int32_t)left_count;
        if (fit_sides(call, top, number, owner->fragments[i], owner->left_counts[i], 2) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* Runs the task on the fragments of all large nodes, in pieces of about one chunk. */
static int for_each_piece(o3l_call *call, struct top *top, o3l_task task, int64_t *piece_count)
{
    int64_t most = top->large_count + top->cloud.splits[top->cloud.tree_count] / top->chunk,
            count = 0;
    top->pieces = o3l_scratch(call, most, sizeof *top->pieces);
    if (!top->pieces)
        return O3L_FAILED;
    for (struct top_node *owner = top->large; owner < top->large + top->large_count; owner++)
        for (int64_t i = 0, points = top->chunk; i < owner->fragment_count; i++) {
            if (points >= top->chunk) {
                top->pieces[count++] = (struct piece){owner, i, 0};
                points = 0;
            }
            top->pieces[count - 1].count++;
            points += owner->fragments[i].count;
        }
    *piece_count = count;
    top->sides = o3l_scratch(call, 3 * count, node_bytes(top->cloud.dims));
    return top->sides ? o3l_parallel_for(call, count, 1, task, top) : O3L_FAILED;
}

/* Lists one side of a node whose fragments are partitioned, as large or as finished. */
static int add_side(o3l_call *call, struct top *top, const struct top_node *parent, int side,
                    struct open_node open, int64_t begin)
{
    struct top_node child = {
        .open = open,
        .begin = begin,
        .fragments =
            o3l_scratch(call, parent->fragment_count, sizeof(struct span) + sizeof(int32_t)),
    };
    if (!child.fragments)
        return O3L_FAILED;
    child.left_counts = (int32_t *)(child.fragments + parent->fragment_count);
    for (int64_t i = 0; i < parent->fragment_count; i++) {
        struct span whole = parent->fragments[i];
        int32_t left = parent->left_counts[i];
        struct span part = side ? (struct span){whole.begin + left, whole.count - left}
                                : (struct span){whole.begin, left};
        child.fragments[child.fragment_count] = part;
        child.fragment_count += part.count > 0;
    }
    if (open.node && open.node->count > top->subtree_size && top->pairs_left > 0) {
        open.node->children = (struct node *)top->pairs;
        top->pairs += 2 * node_bytes(top->cloud.dims);
        top->pairs_left--;
        top->large[top->large_count++] = child;
    } else if (child.fragment_count) {
        top->finished[top->finished_count++] = child;
    }
    return O3L_OK;
}

/* Joins what the pieces of a node, from `*piece` on, have found. */
static void join_pieces(const struct top *top, const struct top_node *owner, int64_t *piece,
                        int64_t piece_count, struct node *left, struct node *right)
{
    *left = (struct node){.begin = (int32_t)owner->begin};
    if (right)
        *right = (struct node){0};
    for (; *piece < piece_count && top->pieces[*piece].owner == owner; ++*piece) {
        include_node(left, side_of(top, *piece, 0), top->cloud.dims);
        if (right)
            include_node(right, side_of(top, *piece, 1), top->cloud.dims);
    }
    if (right)
        right->begin = left->begin + left->count;
}

static void plan_cut(struct top *top, struct top_node *owner)
{
    struct node *node = owner->open.node;
    owner->cut = choose_cut(owner->open, top->cloud.dims);
    node->split_axis = (int32_t)owner->cut.axis;
    top->forest->has_piles |= owner->cut.is_pile;
    const real *keys = forest_column(&top->staging, owner->cut.axis);
    real samples[MEDIAN_SAMPLES] = {0};
    for (int64_t i = 0, start = 0, sample = 0; i < owner->fragment_count; i++) {
        struct span fragment = owner->fragments[i];
        owner->left_counts[i] = (int32_t)clamped(node->count / 2 - start, 0, fragment.count);
        for (; owner->cut.rule == AT_MEDIAN && sample < MEDIAN_SAMPLES &&
               sample_place(node, sample) < start + fragment.count;
             sample++)
            samples[sample] = keys[fragment.begin + sample_place(node, sample) - start];
        start += fragment.count;
    }
    if (owner->cut.rule == AT_MEDIAN)
        set_pivot(&owner->cut, node, top->cloud.dims, VARIANT(median_of)(samples));
}

/* Loads or splits all large nodes, and replaces them by those of their parts that are large. */
static int build_level(o3l_call *call, struct top *top, bool is_loading)
{
    const struct top_node *parents = top->large, *end = parents + top->large_count;
    for (int64_t i = 0; !is_loading && i < top->large_count; i++)
        plan_cut(top, &top->large[i]);
    int64_t piece = 0, piece_count = 0;
    if (for_each_piece(call, top, is_loading ? load_piece : split_piece, &piece_count) != O3L_OK ||
        !(top->large = o3l_scratch(call, 2 * top->large_count, sizeof *top->large)))
        return O3L_FAILED;
    top->large_count = 0;
    for (const struct top_node *parent = parents; parent < end; parent++) {
        struct node *node = parent->open.node, *left = is_loading ? node : node->children;
        struct node *right = is_loading ? NULL : second_child(node, top->cloud.dims);
        join_pieces(top, parent, &piece, piece_count, left, right);
        struct open_node sides[2] = {parent->open};
        if (!is_loading) {
            sides[0] = open_child(parent->open, left);
            sides[1] = open_child(parent->open, right);
        }
        if (add_side(call, top, parent, 0, sides[0], parent->begin) ||
            add_side(call, top, parent, 1, sides[1], parent->begin + left->count))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int gather_node(o3l_call *call, void *context, int64_t number, int64_t end)
{
    (void)end;
    const struct top *top = context;
    const struct top_node *node = &top->finished[number];
    int64_t dims = top->cloud.dims, work = 0;
    /* The indices lie where one more column would. They are all that counts of a missing point. */
    for (int64_t column = node->open.node ? 0 : dims; column <= dims; column++) {
        real *to = forest_column(top->forest, column) + node->begin;
        const real *from = forest_column(&top->staging, column);
        for (const struct span *part = node->fragments;
             part < node->fragments + node->fragment_count; to += part++->count) {
            memcpy(to, from + part->begin, (size_t)part->count * sizeof(real));
            if (o3l_poll_after(call, &work, part->count / 4) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

static int list_large_items(o3l_call *call, struct top *top, bool is_chunked)
{
    const int64_t *splits = top->cloud.splits;
    for (int64_t tree = 0; tree < top->cloud.tree_count; tree++) {
        int64_t count = splits[tree + 1] - splits[tree], chunk = is_chunked ? top->chunk : count;
        if (count <= top->subtree_size)
            continue;
        int64_t chunks = pieces_of(count, chunk);
        struct top_node root = {.open.node = forest_root(top->forest, tree),
                                .begin = splits[tree],
                                .fragments = o3l_scratch(call, chunks, sizeof(struct span)),
                                .fragment_count = chunks,
                                .left_counts = o3l_scratch(call, chunks, sizeof(int32_t))};
        if (!root.fragments || !root.left_counts)
            return O3L_FAILED;
        for (int64_t i = 0; i < chunks; i++)
            root.fragments[i] = (struct span){(int32_t)(root.begin + i * chunk),
                                              (int32_t)smaller(chunk, count - i * chunk)};
        top->large[top->large_count++] = root;
    }
    return O3L_OK;
}

int VARIANT(build_top)(o3l_call *call, struct forest *forest, struct cloud cloud,
                       int64_t subtree_size, struct subtrees *subtrees)
{
    int64_t largest = 0, total = cloud.splits[cloud.tree_count];
    for (int64_t tree = 0; tree < cloud.tree_count; tree++)
        largest = larger(largest, cloud.splits[tree + 1] - cloud.splits[tree]);
    *subtrees = (struct subtrees){0};
    if (largest <= subtree_size)
        return O3L_OK;

    /* What must outlast the staging columns is taken first. Should very skewed data use up the
     * pairs, some subtrees are only larger. */
    int64_t most_roots = total / subtree_size, most_pairs = 4 * most_roots + TREE_MAX_DEPTH;
    int64_t most_finished = most_pairs + 2 * most_roots;
    struct top top = {.forest = forest,
                      .staging = *forest,
                      .cloud = cloud,
                      .chunk = larger(CHUNK_VALUES / (cloud.dims + 1), LEAST_CHUNK),
                      .subtree_size = subtree_size,
                      .pairs = o3l_scratch(call, most_pairs, 2 * node_bytes(cloud.dims)),
                      .pairs_left = most_pairs};
    subtrees->nodes = o3l_scratch(call, most_finished, sizeof *subtrees->nodes);
    int64_t mark = o3l_mark(call);
    bool is_chunked = largest > LEAST_CHUNKS * top.chunk;
    if (is_chunked)
        top.staging.columns = o3l_scratch(call, cloud.dims + 1, forest->stride * REAL_BYTES);
    top.large = o3l_scratch(call, most_roots, sizeof *top.large);
    top.finished = o3l_scratch(call, most_finished, sizeof *top.finished);
    if (!top.pairs || !subtrees->nodes || !top.staging.columns || !top.large || !top.finished)
        return O3L_FAILED;
    top.staging.indices = (lane_int *)forest_column(&top.staging, cloud.dims);

    if (list_large_items(call, &top, is_chunked) || build_level(call, &top, true))
        return O3L_FAILED;
    while (top.large_count)
        if (build_level(call, &top, false) != O3L_OK)
            return O3L_FAILED;
    if (is_chunked && o3l_parallel_for(call, top.finished_count, 1, gather_node, &top) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; i < top.finished_count; i++)
        if (top.finished[i].open.node)
            subtrees->nodes[subtrees->count++] = top.finished[i].open;
    o3l_release(call, mark);
    return O3L_OK;
}
