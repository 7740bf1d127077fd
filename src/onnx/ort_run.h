#ifndef ORT_RUN_H
#define ORT_RUN_H

#include "ort_node.h"

/* Runs the node's op on its inputs. Several threads may run one node at once. */
ort_status *node_run(const struct node *node, ort_context *context);

#endif
