/* The limits of a Linux container: those on our control group and its ancestors, version 1 or 2.
 * Each function gives the lowest of them and `most`. `root` is put before every path: "" but in
 * tests. */
#ifndef CGROUP_H
#define CGROUP_H

double cgroup_limit_cpus(const char *root, double most);
double cgroup_limit_memory(const char *root, double most);

#endif
