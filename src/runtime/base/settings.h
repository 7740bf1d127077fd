/* What holds for the whole process: the CPU level and the number of threads. */
#ifndef SETTINGS_H
#define SETTINGS_H

#include <stdbool.h>

/* Fails if an environment variable of ours has a value that we cannot use. */
int settings_check_environment(void);
const char *cpu_level_name(int level);
/* Whether the count is above one, and is a default rather than the user's choice. */
bool settings_threads_are_automatic(void);
/* Has no effect on a count that the user has chosen. */
void settings_default_to_one_thread(void);

#endif
