/* macos.c on a made-up chip. Its arguments are the name and the count of each level of cores. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int level_count;
static char **levels;

static int sysctlbyname(const char *key, void *value, size_t *bytes, void *new_value, size_t size)
{
    (void)new_value, (void)size;
    int level;
    char field[16];
    if (sscanf(key, "hw.perflevel%d.%15s", &level, field) != 2 || level >= level_count)
        return -1;
    if (strcmp(field, "name") != 0)
        *(int *)value = atoi(levels[2 * level + 1]);
    else if (*levels[2 * level])
        snprintf(value, *bytes, "%s", levels[2 * level]);
    else
        return -1;
    return 0;
}

#define __APPLE__
#define pthread_attr_set_qos_class_np(...) ((void)0)
#define pthread_main_np() 1
#define sysconf(name) 99
#include "platform/macos.c"

int main(int argc, char **argv)
{
    level_count = argc / 2;
    levels = argv + 1;
    printf("%d", platform_cpu_count());
    return 0;
}
