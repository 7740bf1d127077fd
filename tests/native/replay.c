/* Runs the calls on standard input through runtime.h, and writes their results to standard output.
 * argv[1] is the op library. tests/replay.py writes and reads the format. */
#include <open3dlike/runtime.h>
#include <stdlib.h>

enum { MOST_ARGUMENTS = 64, MOST_CALLS = 1 << 16 };
static o3l_results *results[MOST_CALLS];

static void *read_bytes(int64_t count)
{
    void *bytes = calloc((size_t)count + 1, 1);
    if (!bytes || fread(bytes, 1, (size_t)count, stdin) != (size_t)count)
        abort();
    return bytes;
}

static int64_t read_number(void)
{
    int64_t number;
    return fread(&number, sizeof number, 1, stdin) ? number : -1;
}

static const o3l_value *read_value(void)
{
    int64_t kind = read_number();
    if (kind < 0)
        return NULL;
    if (kind == O3L_KIND_HANDLE)
        return o3l_result(results[read_number()], 0);
    o3l_value *value = malloc(sizeof *value), **items;
    *value = (o3l_value){.kind = (int32_t)kind, .integer = read_number()};
    if (kind == O3L_KIND_STR) {
        value->text = read_bytes(value->length = value->integer);
    } else if (kind == O3L_KIND_LIST) {
        items = calloc((size_t)(value->length = value->integer) + 1, sizeof *items);
        for (int64_t i = 0; i < value->length; i++)
            items[i] = (o3l_value *)read_value();
        value->items = (const o3l_value *const *)items;
    } else if (kind == O3L_KIND_ARRAY) {
        o3l_array *array = calloc(1, sizeof *array);
        array->dtype = value->dtype;
        array->device_type = O3L_DEVICE_CPU;
        array->rank = (int32_t)read_number();
        array->shape = read_bytes(array->rank * (int64_t)sizeof(int64_t));
        array->data = read_bytes(read_number());
        value->array = array;
    }
    return value;
}

static void write_arrays(const o3l_results *call)
{
    const o3l_value *value;
    for (int32_t i = 0; (value = o3l_result(call, i)); i++)
        if (value->kind == O3L_KIND_ARRAY) {
            int64_t bytes = value->array->size * o3l_item_bytes(value->array->dtype);
            fwrite(&bytes, sizeof bytes, 1, stdout);
            fwrite(value->array->data, 1, (size_t)bytes, stdout);
        }
}

int main(int argc, char **argv)
{
    o3l_module *module;
    int status = argc == 2 ? o3l_open(argv[1], &module) : O3L_FAILED;
    putchar(o3l_cpu_level());
    for (int64_t call = 0, length; !status && (length = read_number()) > 0; call++) {
        const o3l_schema *op = o3l_find_op(module, read_bytes(length));
        const o3l_value *args[MOST_ARGUMENTS];
        int32_t count = (int32_t)read_number();
        for (int32_t i = 0; i < count; i++)
            args[i] = read_value();
        if (!(status = o3l_run(op, args, count, NULL, NULL, &results[call])))
            write_arrays(results[call]);
    }
    if (status)
        fprintf(stderr, "%s\n", o3l_last_error());
    return status;
}
