/* What holds for the whole process: the CPU level and the number of threads. */
#ifndef SETTINGS_H
#define SETTINGS_H

/* Fails if an environment variable of ours has a value that we cannot use. */
int settings_check_environment(void);
const char *cpu_level_name(int level);

#endif
