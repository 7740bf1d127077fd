#ifndef REDECLARE_H
#define REDECLARE_H

#include "schema/module.h"

/* Opens a library with new declarations in place of its own. Each is five texts that end in a zero:
 * the name of the op whose function it uses; for each argument, a byte with its place in that op,
 * from 1; and a signature, a contract and a doc. With an empty path they are only parsed. */
int module_redeclare(const char *path, const char *text, size_t bytes, o3l_module **module);

#endif
