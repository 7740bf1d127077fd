#ifndef NAMES_H
#define NAMES_H

#include "schema/schema.h"

/* For an op of ABI version 2 or later. */
int names_check(const o3l_schema *schema);

#endif
