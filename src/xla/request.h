/* One call from XLA. It has two attributes: `op`, the key under which the op was added, and `plan`,
 * 64-bit words that open3dlike/jax/_plan.py writes. Exported programs hold them, so a change to
 * this layout needs a new version, and a reader for the old one.
 *
 *     plan     VERSION, then four lists. Each list is a count, and then so many items.
 *
 *     1. a value for each argument, in the order of the signature
 *     2. cuts      SOURCE, its place, and a list of (argument, axis, offset)
 *     3. lengths   result, axis, offset, room, text
 *     4. results   PADDING
 *
 *     value    a TAG, and what its comment says
 *     text     a count of bytes; then those and a zero, filled up to whole words
 *
 * XLA's shapes are fixed, so a result whose length the run decides is padded. A *cut* takes such
 * padding off the arguments again: it finds how much of a size is filled, and shortens each listed
 * axis to that plus the offset. An axis of -1 stands for an int argument.
 *
 * XLA's last result has the *lengths*, as int32: each is an axis less its offset, and must be at
 * most `room`. The other results are the op's. A call that only measures has none of those. */
#ifndef XLA_REQUEST_H
#define XLA_REQUEST_H

#include <open3dlike/runtime.h>
#include <stdbool.h>

#include "ffi.h"

enum { PLAN_VERSION = 1 };

enum tag {
    TAG_NONE,
    TAG_INT,      /* the number */
    TAG_FLOAT,    /* its bits */
    TAG_BOOL,     /* 0 or 1 */
    TAG_STR,      /* text */
    TAG_DTYPE,    /* XLA's number for it */
    TAG_ARRAY,    /* the place of an operand */
    TAG_CONSTANT, /* an array that XLA has no dtype for: dtype, rank, shape, and its bytes as text
                   */
    TAG_NUMBER,   /* TAG_INT, TAG_FLOAT or TAG_BOOL, and the place of an operand with no axes */
    TAG_LIST      /* a list of values */
};

enum source {
    SOURCE_SPLITS,  /* the last value of an argument */
    SOURCE_INDICES, /* the values of an argument before those that are PADDED_INDEX */
    SOURCE_COUNT    /* the value of an operand */
};

enum padding { PAD_WITH_ZERO, PAD_WITH_LAST, PAD_WITH_INDEX };
/* Beyond any array that an op takes, and still so when JAX makes an int32 of it. */
enum { PADDED_INDEX = INT32_MAX };

struct request {
    const struct ffi_frame *frame;
    const o3l_schema *op;
    const int64_t *word, *end; /* what is left of the plan */
    char *memory, *memory_end;
    int status;
    char message[1024];
};

/* Keeps the first failure, and returns its status. The message gets the op's name. */
O3L_PRINTF(3) int request_fail(struct request *request, int status, const char *format, ...);
int fail_as_damaged(struct request *request);

/* After a failure, each of these gives 0, an empty text or NULL. */
int64_t read_word(struct request *request);
/* In [0, limit). */
int64_t read_below(struct request *request, int64_t limit);
/* Of items that the rest of the plan has room for. */
int64_t read_count(struct request *request);
struct ffi_text read_text(struct request *request);
/* Zeroed, and until the call ends. */
void *request_take(struct request *request, int64_t count, size_t item_bytes);

/* 0 for one that ops do not know. */
o3l_dtype dtype_from_xla(int64_t dtype);

/* arguments.c reads the first two lists. */
const o3l_value *const *read_arguments(struct request *request, int32_t *count);

/* results.c reads the other two. */
void *offer_buffer(void *request, int32_t result, const o3l_array *array, int is_final);
int write_results(struct request *request, const o3l_results *results);

#endif
