/* One node of a model: where each argument of its op comes from, and which results it wants.
 * docs/methods/onnx.md has the stored format. */
#ifndef ORT_NODE_H
#define ORT_NODE_H

#include "ort_values.h"

enum { NO_PLACE = -1 };

/* An argument, or an item of one. The items of a list follow it. */
struct source {
    const char *name;
    int32_t kind;    /* that the op declares, for an item too */
    int32_t input;   /* its place among the node's inputs, or NO_PLACE */
    o3l_value value; /* if it is no input. Its text is the node's own; a list has no `items` yet. */
};

struct node {
    const ort_api *api;
    const o3l_schema *op;
    char *names; /* the text that the sources' names point into */
    struct source *sources;
    int32_t source_count;
    int32_t *source_of_argument; /* NO_PLACE where the default applies */
    int32_t *output_of_result;   /* NO_PLACE for one that the node does not want */
};

ort_status *node_create(const ort_api *api, const o3l_schema *op, const ort_info *info,
                        struct node **node);
void node_free(struct node *node);

#endif
