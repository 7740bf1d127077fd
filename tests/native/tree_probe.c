/* Lays a tree open, in any dimension. Built with the tree's sources, as one baseline variant. */
#include "core/tree/tree.h"

struct table {
    int64_t dims, rows;
    int64_t *nodes;
    real *boxes;
};

static void list_nodes(struct table *table, const struct node *node, int64_t depth)
{
    int64_t row[] = {node->begin, node->count, node->lowest_index, depth, !node->children};
    memcpy(table->nodes + 5 * table->rows, row, sizeof row);
    memcpy(table->boxes + 2 * table->dims * table->rows++, node->box,
           2 * (size_t)table->dims * sizeof(real));
    if (node->children) {
        list_nodes(table, node->children, depth + 1);
        list_nodes(table, second_child(node, table->dims), depth + 1);
    }
}

static int build(o3l_call *call)
{
    const o3l_array *points = call->args[0]->array;
    int64_t count = points->shape[0], dims = points->shape[1];
    o3l_array *order = o3l_output_1d(call, 0, O3L_I64, count);
    o3l_array *nodes = o3l_output(call, 1, O3L_I64, 2, (int64_t[]){2 * count, 5});
    o3l_array *boxes = o3l_output(call, 2, O3L_F64, 3, (int64_t[]){2 * count, 2, dims});
    struct cloud cloud = {points->data, (int64_t[]){0, count}, dims, 1};
    struct forest forest;
    if (!order || !nodes || !boxes ||
        VARIANT(forest_build)(call, &forest, cloud, call->args[1]->integer) != O3L_OK)
        return O3L_FAILED;
    memcpy(order->data, forest.indices, (size_t)count * sizeof(int64_t));
    struct table table = {dims, 0, nodes->data, boxes->data};
    list_nodes(&table, forest_root(&forest, 0), 0);
    return o3l_shrink(call, nodes, table.rows) || o3l_shrink(call, boxes, table.rows);
}

static const o3l_op build_op = {
    .signature =
        "build(Tensor points, int leaf_size) -> (Tensor order, Tensor nodes, Tensor boxes)",
    .contract = "points: f64[N, D] finite; require N > 0 and D > 0",
    .run = build,
};

O3L_LIBRARY(&build_op)
