/* Calls an op with no Python:
 *
 *     cc call_from_c.c $(open3dlike flags) -o call_from_c
 *     ./call_from_c "$(python -c 'import open3dlike; print(open3dlike.ops.__file__)')"
 */
#include <open3dlike/runtime.h>

int main(int argc, char **argv)
{
    float xyz[] = {0, 0, 0, 1, 0, 0, 3, 0, 0};
    o3l_array cloud = {.data = xyz,
                       .shape = (int64_t[]){3, 3},
                       .rank = 2,
                       .dtype = O3L_F32,
                       .device_type = O3L_DEVICE_CPU};
    o3l_value points = {.kind = O3L_KIND_ARRAY, .array = &cloud};
    o3l_value k = {.kind = O3L_KIND_INT, .integer = 2};
    const o3l_value *args[] = {&points, &points, &k};

    o3l_module *ops = NULL;
    o3l_results *results = NULL;
    int status = o3l_open(argc > 1 ? argv[1] : "libopen3dlike_ops.so", &ops);
    if (status == O3L_OK)
        status = o3l_run(o3l_find_op(ops, "knn_search"), args, 3, NULL, NULL, &results);
    if (status == O3L_OK) {
        const o3l_array *indices = o3l_result(results, 0)->array;
        for (int64_t i = 0; i < indices->size; i++)
            printf("%d%c", ((const int32_t *)indices->data)[i], i % 2 ? '\n' : ' ');
    } else {
        (void)fprintf(stderr, "%s\n", o3l_last_error());
    }
    o3l_free_results(results);
    o3l_close(ops);
    return status;
}
