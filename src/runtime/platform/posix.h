/* What linux.c and macos.c each supply to posix.c. */
#ifndef POSIX_H
#define POSIX_H

#include <pthread.h>

#include "platform/platform.h"

void posix_set_thread_attributes(pthread_attr_t *attributes);
/* Told of each new block of memory before it is touched. */
void posix_advise(void *memory, size_t bytes);
/* Whether the loader would map this file and then crash on its missing end. */
bool posix_is_truncated(const char *path, uint64_t file_bytes);

#endif
