#ifndef NAMES_H
#define NAMES_H

#include "schema/schema.h"

int names_check(const o3l_schema *schema);

#endif
