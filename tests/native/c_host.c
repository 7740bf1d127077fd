/* Uses runtime.h as a framework's host would, and prints what it sees. argv[1] is for_hosts.c. */
#include <open3dlike/runtime.h>

#define ARRAY(type, ...)                                                                           \
    (&(o3l_value){.kind = O3L_KIND_ARRAY,                                                          \
                  .array = &(o3l_array){.shape = (int64_t[]){__VA_ARGS__},                         \
                                        .rank = sizeof((int64_t[]){__VA_ARGS__}) / 8,              \
                                        .dtype = (type)}})
#define INT(number) (&(o3l_value){.kind = O3L_KIND_INT, .integer = (number)})

static void show_names(const o3l_schema *op)
{
    for (int32_t i = 0; i < o3l_argument_count(op); i++) {
        const o3l_parameter *each = o3l_argument_at(op, i);
        printf("%s:%d%s%s ", each->name, each->kind, each->is_optional ? "?" : "",
               each->has_default ? "=" : "");
    }
    printf("->");
    for (int32_t i = 0; o3l_result_at(op, i); i++)
        printf(" %s:%d", o3l_result_at(op, i)->name, o3l_result_at(op, i)->kind);
    printf("\nk is argument %d, kept is result %d, and z is %d\n", o3l_find_argument(op, "k"),
           o3l_find_result(op, "kept"), o3l_find_argument(op, "z"));
}

struct buffers {
    float doubled[3];
    int64_t kept[3];
};

static void *give_buffer(void *context, int32_t result, const o3l_array *array, int is_final)
{
    struct buffers *buffers = context;
    (void)array;
    printf("asked for %d, %s; ", result, is_final ? "final" : "may be cut");
    return result == 0 ? (void *)buffers->doubled : result == 1 ? buffers->kept : NULL;
}

static void show_run(const o3l_schema *op)
{
    struct buffers buffers;
    o3l_array x = {(float[]){1, 2, 3}, (int64_t[]){3}, NULL, 3, 1, O3L_F32, O3L_DEVICE_CPU, 0};
    const o3l_value *args[] = {&(o3l_value){.kind = O3L_KIND_ARRAY, .array = &x}, INT(1)};
    o3l_results *results;
    if (o3l_run_into(op, args, 2, give_buffer, NULL, &buffers, &results) != O3L_OK)
        return;
    const o3l_array *kept = o3l_result(results, 1)->array;
    printf("\ndoubled %g %g %g %s; kept %d of 3 %s; rows %s\n", buffers.doubled[0],
           buffers.doubled[1], buffers.doubled[2],
           o3l_result(results, 0)->array->data == buffers.doubled ? "in place" : "copied",
           (int)kept->size, kept->data == buffers.kept ? "in place" : "copied",
           o3l_result(results, 2)->array->data ? "elsewhere" : "missing");
    o3l_free_results(results);
}

static void show_binding(const o3l_schema *op, const o3l_value *x, const o3l_value *k,
                         const o3l_value *weights)
{
    o3l_binding *binding;
    int status = o3l_bind(op, (const o3l_value *[]){x, k, weights}, 3, &binding);
    if (status != O3L_OK) {
        printf("%d %s\n", status, o3l_last_error());
        return;
    }
    const o3l_type *type;
    for (int32_t i = 0; (type = o3l_bound_result(binding, i)); i++) {
        printf("%c%d[", type->dtype == O3L_I64 ? 'i' : 'f', (int)o3l_item_bytes(type->dtype) * 8);
        for (int32_t axis = 0; axis < type->rank; axis++) {
            printf("%s%d", axis ? ", " : "", (int)type->shape[axis]);
            if (type->formulas[axis])
                printf(" (%s)", type->formulas[axis]);
        }
        printf("] ");
    }
    printf("%s", o3l_bound_dtype(binding, 0) == o3l_bound_result(binding, 0)->dtype ? "|" : "?");
    const o3l_size *size;
    for (int32_t i = 0; (size = o3l_bound_size(binding, i)); i++) {
        printf(" %s=%d", size->name, (int)size->length);
        if (size->offset)
            printf("-%d", (int)size->offset);
        if (size->run_decides && size->at_most != O3L_UNKNOWN)
            printf("<=%d", (int)size->at_most);
    }
    printf("\n");
    o3l_free_binding(binding);
}

int main(int argc, char **argv)
{
    o3l_module *module;
    if (argc < 2 || o3l_open(argv[1], &module) != O3L_OK)
        return 1;
    const o3l_schema *op = o3l_find_op(module, "pick");
    show_names(op);
    show_run(op);
    show_binding(op, ARRAY(O3L_F32, 5, 2, 3), INT(2), NULL);
    show_binding(op, ARRAY(O3L_F16, -2, -3, 3), INT(2), NULL);
    show_binding(op, ARRAY(O3L_F32, 5, 2, 3), &(o3l_value){.kind = O3L_UNKNOWN},
                 ARRAY(O3L_F64, -2));
    show_binding(op, ARRAY(O3L_I32, -2, -3, 3), INT(2), ARRAY(O3L_F32, 7));
    show_binding(op, ARRAY(O3L_F32, 5), INT(2), ARRAY(O3L_F32, 7));
    show_binding(op, ARRAY(O3L_F32, 5), INT(0), NULL);
    o3l_close(module);
    return 0;
}
