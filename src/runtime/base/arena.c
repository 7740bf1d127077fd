#include "base/arena.h"

#include <string.h>

#include "platform/platform.h"

/* Under AddressSanitizer each piece is a block of its own, so that overruns are seen. */
#ifdef ARENA_SEPARATE_PIECES
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 << 10 };
#endif

struct arena_block {
    struct arena_block *below;
    int64_t start; /* the mark of its first byte */
    size_t bytes;
    _Alignas(64) char data[];
};

void arena_start_in(struct arena *arena, char *buffer, size_t bytes)
{
    char *end = BLOCK_BYTES > 0 ? buffer + bytes : buffer;
    *arena = (struct arena){.next = buffer, .end = end, .first = buffer, .first_end = end};
}

void *arena_take_new_block(struct arena *arena, size_t bytes)
{
    if (bytes > SIZE_MAX / 4)
        return NULL;
    struct arena_block *block = arena->spare;
    if (block && bytes <= block->bytes) {
        arena->spare = NULL;
    } else {
        size_t capacity = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        if (!(block = platform_allocate(sizeof *block + capacity)))
            return NULL;
        block->bytes = capacity;
    }
    block->start = arena_mark(arena) + 1;
    block->below = arena->top;
    arena->top = block;
    arena->next = block->data + bytes;
    arena->end = block->data + block->bytes;
    return block->data;
}

void *arena_take_zeroed(struct arena *arena, size_t bytes)
{
    void *piece = arena_take(arena, bytes, _Alignof(max_align_t));
    return piece ? memset(piece, 0, bytes) : NULL;
}

char *arena_copy_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_take_zeroed(arena, length + 1);
    return copy && length ? memcpy(copy, text, length) : copy;
}

int64_t arena_mark(const struct arena *arena)
{
    const struct arena_block *top = arena->top;
    return top ? top->start + (arena->next - top->data) : arena->next - arena->first;
}

void arena_release(struct arena *arena, int64_t mark)
{
    if (mark < 0 || mark >= arena_mark(arena))
        return;
    struct arena_block *top = arena->top;
    while (top && top->start > mark) {
        struct arena_block *below = top->below;
        /* One small block is kept, or a loop of mark and release would call malloc each time. */
        if (!arena->spare && top->bytes == BLOCK_BYTES)
            arena->spare = top;
        else
            platform_free(top);
        top = below;
    }
    arena->top = top;
    arena->next = top ? top->data + (mark - top->start) : mark ? arena->first + mark : arena->first;
    arena->end = top ? top->data + top->bytes : arena->first_end;
}

void arena_free_blocks(struct arena *arena)
{
    arena_release(arena, 0);
    platform_free(arena->spare);
    arena->spare = NULL;
}
