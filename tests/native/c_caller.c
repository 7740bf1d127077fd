/* Uses runtime.h as a C program would, and prints what it sees. argv[1] is probes.c, built. */
#include <open3dlike/runtime.h>
#include <stdlib.h>
#include <string.h>

static int stop_on_progress(void *context, int64_t done, int64_t total)
{
    (void)context;
    printf("progress %d of %d\n", (int)done, (int)total);
    return 1;
}

static void try(const o3l_module *module, const char *name, const o3l_value *argument)
{
    o3l_results *results = NULL;
    int status = o3l_run(o3l_find_op(module, name), &argument, 1, stop_on_progress, NULL, &results);
    if (status != O3L_OK)
        printf("%d %s\n", status, o3l_last_error());
    else if (o3l_result(results, 0)->kind == O3L_KIND_ARRAY && !o3l_result(results, 1))
        printf("%d values\n", (int)o3l_result(results, 0)->array->size);
    o3l_free_results(results);
}

int main(int argc, char **argv)
{
    o3l_module *module;
    if (argc < 2 || o3l_open(argv[1], &module) != O3L_OK)
        return 1;
    char *json = o3l_describe(o3l_op_at(module, 0));
    printf("%d ops; %s: %.17s\n", o3l_op_count(module), o3l_op_name(o3l_op_at(module, 0)), json);
    free(json);
    try(module, "misbehave", &(o3l_value){.kind = O3L_KIND_STR, .text = "well", .length = 4});
    try(module, "misbehave", &(o3l_value){.kind = O3L_KIND_INT});
    try(module, "misbehave", NULL);
    try(module, "address", &(o3l_value){.kind = O3L_KIND_ARRAY, .array = &(o3l_array){.rank = 0}});
    try(module, "absent", NULL);
    try(module, "endless", NULL);
    o3l_close(module);
    return 0;
}
