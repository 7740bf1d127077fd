#ifndef DESCRIBE_H
#define DESCRIBE_H

#include "schema/schema.h"

/* The tree of a shape or an expression as JSON, for the caller to free(). NULL on failure.
 * open3dlike/contract.py names and explains the nodes. */
char *describe_fragment(const char *text);

#endif
