/* The state of one call, and its first failure. call/call.h runs it. */
#ifndef FRAME_H
#define FRAME_H

#include <stdatomic.h>

#include "schema/schema.h"

/* What an o3l_value of kind handle points to, everywhere but inside the op. */
struct handle {
    void *state;
    void (*destroy)(void *state);
    const o3l_library *library;
    const char *tag;
    o3l_dtype dtype;
    int32_t rank;
    int64_t shape[O3L_MAX_RANK];
};

/* A result, or an item of one. An o3l_value among the results can be cast to this. */
struct product {
    o3l_value value;
    struct product *earlier;
    int result;
    void *owner; /* The embedder's array, or the handle. Whoever takes it leaves NULL. */
    o3l_array array;
    int64_t shape[];
};

/* Only the calling thread calls these. */
struct embedder {
    /* Sets the owner and the data of an array whose shape and dtype are set. */
    bool (*allocate)(void *context, struct product *product);
    /* The same after its first axis has become shorter. */
    bool (*shrink)(void *context, struct product *product);
    void (*release)(void *owner);
    o3l_watcher watch;
};

struct worker {
    _Alignas(64) o3l_call call;
    struct frame *frame;
    struct arena scratch;
    bool in_task;
};

struct size {
    int64_t value;
    const int64_t *axes; /* of a group */
    int rank;
    const struct parameter *source;
};

/* A size that only an unknown length has given so far: see o3l_bind. */
struct symbol {
    struct size size; /* whose value is that negative length */
    int64_t offset;
};

struct frame {
    struct worker caller;
    struct worker *helpers;
    const o3l_schema *schema;
    const char *name; /* begins each message: the op's, unless a host puts its caller's here */
    const struct embedder *embedder;
    void *context;
    struct arena memory; /* lasts until frame_finish */

    /* Arrays, lists and items under these are the frame's own, and validation rewrites them.
     * Each array must be one that admit_array has passed, or would. */
    o3l_value args[MAX_ARGUMENTS];
    const o3l_value *arg_pointers[MAX_ARGUMENTS];
    const o3l_value *results[MAX_RESULTS];
    struct product *last_product;
    int64_t output_bytes;

    /* Bit i is set if sizes[i] holds, and bit MAX_SIZES + i if symbols[i] does. Being one word,
     * it lets a shape that does not fit take back all that it bound. */
    uint64_t known_sizes;
    struct size sizes[MAX_SIZES];
    struct symbol *symbols; /* NULL unless the call is only bound, and its arrays have no data */
    o3l_dtype types[MAX_TYPE_VARIABLES];
    int64_t item; /* which item the name of a list stands for in an expression */
    bool has_empty_lists;

    int64_t next_watch;
    _Atomic int64_t done, total;
    _Alignas(64) atomic_int status; /* Every worker reads it before every piece. */
    char message[MESSAGE_BYTES];
    _Alignas(64) char first_memory[2048];
};

/* An argument, or an item of one. It becomes text only on failure. */
struct place {
    const struct parameter *parameter;
    int64_t item;
};

/* Records a failure unless there is one already, and returns the one that counts. */
COLD PRINTF_LIKE(3) int frame_fail(struct frame *frame, int status, const char *format, ...);
/* Fails the call with a message that goes on from the place's name. */
COLD PRINTF_LIKE(3) int refuse(struct frame *frame, struct place place, const char *format, ...);
void text_add_place(struct text *text, struct place place);

/* Memory until frame_finish. NULL fails the call. */
static inline void *frame_take(struct frame *frame, size_t bytes)
{
    void *piece = arena_take(&frame->memory, bytes, sizeof(int64_t));
    if (!piece)
        frame_fail(frame, O3L_NO_MEMORY, "out of memory");
    return piece;
}

/* Makes `value` a list of `length` Nones, for frame_item to give out. */
int frame_make_list(struct frame *frame, o3l_value *value, int64_t length);

/* A list's items; any other value is its own only item. */
static inline int64_t frame_item_count(const o3l_value *value)
{
    return value->kind == O3L_KIND_LIST ? value->length : 1;
}

static inline o3l_value *frame_item(const o3l_value *value, int64_t place)
{
    return (o3l_value *)(value->kind == O3L_KIND_LIST ? value->items[place] : value);
}

static inline struct frame *frame_of(const o3l_call *call)
{
    return ((const struct worker *)call)->frame;
}

#endif
