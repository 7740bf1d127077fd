#ifndef PAD_ROWS_H
#define PAD_ROWS_H

#include "core/simd/variants.h"

/* The longest dense row that the kernel makes, and how far it may read past the end of `blank`. */
enum { SHORT_ROW_BYTES = 1024, BLANK_MARGIN = 64 };

struct padding {
    const char *values;
    const int64_t *splits;
    const char *blank; /* default items: a whole row of them, if the rows are short */
    char *dense;
    int64_t value_count, item_bytes, columns;
};

/* Makes rows from `begin` on, and returns the first that it has left: whole vectors cannot make the
 * last few before `end`, nor those near the end of the values. */
typedef int64_t pad_rows_kernel(const struct padding *padding, int64_t begin, int64_t end);
DECLARE_VARIANTS(pad_rows_kernel, pad_rows);

#endif
