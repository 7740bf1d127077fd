#ifdef __linux__
#define _GNU_SOURCE
#include "platform/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct search {
    const char *root, *controller;
    double (*limit_of)(const char *folder, bool unified);
    double lowest;
};

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX + 64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return fopen(path, "re");
}

/* The number in that place on the file's first line; 0 for "max", -1 or a missing file. */
static double read_limit(const char *folder, const char *name, int place)
{
    char line[64];
    FILE *file = open_in(folder, name);
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    (void)fclose(file);
    double number = 0;
    for (int i = 0; next && i <= place; i++)
        number = strtod(next, &next);
    return number > 0 ? number : 0;
}

static double cpu_limit(const char *folder, bool unified)
{
    double quota = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    double period = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? quota / period : 0;
}

static double memory_limit(const char *folder, bool unified)
{
    return read_limit(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

static bool lists_controller(char *list, const char *controller)
{
    for (const char *name; (name = strsep(&list, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

/* Reads the limit in `group`, a path below the mount point, and in each folder up to that. */
static void read_ancestors(struct search *search, const char *mount_point, const char *group,
                           bool unified)
{
    char folder[PATH_MAX];
    size_t top = strlen(search->root) + strlen(mount_point);
    int length = snprintf(folder, sizeof folder, "%s%s%s/", search->root, mount_point, group);
    if (length < 0 || length >= PATH_MAX)
        return;
    for (char *end; (end = strrchr(folder + top, '/'));) {
        *end = 0;
        double limit = search->limit_of(folder, unified);
        if (limit > 0 && limit < search->lowest)
            search->lowest = limit;
    }
}

/* A container often mounts only its own part of the tree, which starts at `mounted`. */
static const char *path_below(const char *mounted, const char *group)
{
    size_t length = strcmp(mounted, "/") == 0 ? 0 : strlen(mounted);
    bool inside = strncmp(group, mounted, length) == 0 && (!group[length] || group[length] == '/');
    return inside ? group + length : "";
}

/* A line of mountinfo is "ID PARENT DEVICE MOUNTED MOUNT_POINT ... - TYPE SOURCE OPTIONS". */
static void read_mounts(struct search *search, const char *group, bool unified)
{
    FILE *file = open_in(search->root, "proc/self/mountinfo");
    if (!file)
        return;
    char line[2 * PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line, *tail = strstr(line, unified ? " - cgroup2 " : " - cgroup ");
        char *fields[5], *options = tail ? strrchr(tail, ' ') + 1 : NULL;
        if (!tail || !(unified || lists_controller(strsep(&options, "\n"), search->controller)))
            continue;
        for (int i = 0; i < 5; i++)
            fields[i] = strsep(&rest, " ");
        if (fields[4])
            read_ancestors(search, fields[4], path_below(fields[3], group), unified);
    }
    (void)fclose(file);
}

/* A line of the file is "ID:CONTROLLERS:GROUP", with no controllers for version 2. */
static double lowest_limit(struct search search)
{
    FILE *file = open_in(search.root, "proc/self/cgroup");
    if (!file)
        return search.lowest;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        bool unified = group && !*controllers;
        if (group && (unified || lists_controller(controllers, search.controller)))
            read_mounts(&search, group, unified);
    }
    (void)fclose(file);
    return search.lowest;
}

double cgroup_limit_cpus(const char *root, double most)
{
    return lowest_limit((struct search){root, "cpu", cpu_limit, most});
}

double cgroup_limit_memory(const char *root, double most)
{
    return lowest_limit((struct search){root, "memory", memory_limit, most});
}

#endif
