/* Memory that is taken piece by piece and freed as a stack. All zeros is an empty arena. */
#ifndef ARENA_H
#define ARENA_H

#include <stddef.h>
#include <stdint.h>

struct arena {
    char *next, *end;
    struct arena_block *top, *spare;
    char *first, *first_end; /* the owner's buffer, used before any block */
};

/* `buffer` is aligned to 64 bytes. It spares a small call any malloc. */
void arena_start_in(struct arena *arena, char *buffer, size_t bytes);
void *arena_take_new_block(struct arena *arena, size_t bytes);

/* NULL if out of memory. `alignment` is a power of two up to 64. */
static inline void *arena_take(struct arena *arena, size_t bytes, size_t alignment)
{
    size_t skip = -(uintptr_t)arena->next & (alignment - 1);
    size_t room = (size_t)(arena->end - arena->next);
    if (bytes >= room || skip >= room - bytes)
        return arena_take_new_block(arena, bytes);
    char *piece = arena->next + skip;
    arena->next = piece + bytes;
    return piece;
}

void *arena_take_zeroed(struct arena *arena, size_t bytes);
/* A copy with a zero at its end. */
char *arena_copy_text(struct arena *arena, const char *text, size_t length);

/* A mark is also about the number of bytes held. */
int64_t arena_mark(const struct arena *arena);
void arena_release(struct arena *arena, int64_t mark);
void arena_free_blocks(struct arena *arena);

static inline void arena_free(struct arena *arena)
{
    if (arena->top || arena->spare)
        arena_free_blocks(arena);
}

#endif
