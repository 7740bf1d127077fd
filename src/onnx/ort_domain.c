#include "ort_domain.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "ort_run.h"

struct custom_op {
    ort_op table; /* First, so that ONNX Runtime's pointer leads here. */
    const o3l_schema *schema;
    struct custom_op *next;
    char name[];
};

struct library {
    o3l_module *module;
    struct library *next;
};

struct domain {
    struct domain *next;
    const ort_api *api;
    ort_domain *registered;
    struct library *libraries;
    struct custom_op *ops;
    size_t path_bytes;
    char paths[];
};

/* Every op has the same form: any number of inputs and outputs, of any types, on the CPU. */

static const char *get_name(const ort_op *op)
{
    return ((const struct custom_op *)op)->name;
}

static const char *on_the_cpu(const ort_op *op)
{
    (void)op;
    return NULL;
}

static size_t one_group(const ort_op *op)
{
    (void)op;
    return 1;
}

static int of_any_type(const ort_op *op, size_t index)
{
    (void)op, (void)index;
    return ORT_ANY;
}

static int is_variadic(const ort_op *op, size_t index)
{
    (void)op, (void)index;
    return ORT_VARIADIC;
}

static int in_default_memory(const ort_op *op, size_t index)
{
    (void)op, (void)index;
    return ORT_DEFAULT_MEMORY;
}

static int none_required(const ort_op *op)
{
    (void)op;
    return 0;
}

static ort_status *create_kernel(const ort_op *op, const ort_api *api, const ort_info *info,
                                 void **kernel)
{
    struct node *node = NULL;
    ort_status *status = node_create(api, ((const struct custom_op *)op)->schema, info, &node);
    *kernel = node;
    return status;
}

static ort_status *compute(void *kernel, ort_context *context)
{
    return node_run(kernel, context);
}

static void destroy_kernel(void *kernel)
{
    node_free(kernel);
}

static const ort_op table = {.version = ORT_VERSION,
                             .GetName = get_name,
                             .GetExecutionProviderType = on_the_cpu,
                             .GetInputTypeCount = one_group,
                             .GetOutputTypeCount = one_group,
                             .GetInputType = of_any_type,
                             .GetOutputType = of_any_type,
                             .GetInputCharacteristic = is_variadic,
                             .GetOutputCharacteristic = is_variadic,
                             .GetInputMemoryType = in_default_memory,
                             .GetVariadicInputMinArity = none_required,
                             .GetVariadicOutputMinArity = none_required,
                             .GetVariadicInputHomogeneity = none_required,
                             .GetVariadicOutputHomogeneity = none_required,
                             .CreateKernelV2 = create_kernel,
                             .KernelComputeV2 = compute,
                             .KernelDestroy = destroy_kernel};

/* Our own ops go by their bare names, and others by "namespace.name". */
static ort_status *add_op(struct domain *domain, const char *path, const o3l_schema *schema)
{
    const char *prefix = *o3l_op_namespace(schema) ? o3l_op_namespace(schema) : "library";
    size_t bytes = strlen(prefix) + strlen(o3l_op_name(schema)) + sizeof ".";
    struct custom_op *op = malloc(sizeof *op + bytes);
    if (!op)
        return refusal(domain->api, path, "out of memory");
    *op = (struct custom_op){table, schema, domain->ops};
    domain->ops = op;
    if (path == domain->paths)
        (void)snprintf(op->name, bytes, "%s", o3l_op_name(schema));
    else
        (void)snprintf(op->name, bytes, "%s.%s", prefix, o3l_op_name(schema));
    for (const struct custom_op *other = op->next; other; other = other->next)
        if (strcmp(other->name, op->name) == 0)
            return refusal(domain->api, path, "an earlier library also has the op %s", op->name);
    return domain->api->CustomOpDomain_Add(domain->registered, &op->table);
}

static ort_status *add_library(struct domain *domain, const char *path)
{
    struct library *library = malloc(sizeof *library);
    if (!library)
        return refusal(domain->api, path, "out of memory");
    *library = (struct library){NULL, domain->libraries};
    domain->libraries = library;
    int opened = o3l_open(path, &library->module);
    ort_status *status = opened == O3L_OK ? NULL : last_failure(domain->api, opened);
    for (int32_t i = 0; !status && i < o3l_op_count(library->module); i++)
        status = add_op(domain, path, o3l_op_at(library->module, i));
    return status;
}

static void free_domain(struct domain *domain)
{
    if (domain->registered)
        domain->api->ReleaseCustomOpDomain(domain->registered);
    for (struct custom_op *op = domain->ops, *next; op; op = next) {
        next = op->next;
        free(op);
    }
    for (struct library *library = domain->libraries, *next; library; library = next) {
        next = library->next;
        o3l_close(library->module);
        free(library);
    }
    free(domain);
}

ort_status *find_domain(const ort_api *api, const char *paths, size_t bytes, ort_domain **domain)
{
    /* Two threads that race make the same domain twice, which does no harm. */
    static struct domain *_Atomic kept;
    for (const struct domain *each = kept; each; each = each->next)
        if (each->api == api && each->path_bytes == bytes && !memcmp(each->paths, paths, bytes)) {
            *domain = each->registered;
            return NULL;
        }
    struct domain *made = malloc(sizeof *made + bytes);
    if (!made)
        return refusal(api, "open3dlike", "out of memory");
    *made = (struct domain){.api = api, .path_bytes = bytes};
    memcpy(made->paths, paths, bytes);
    ort_status *status = api->CreateCustomOpDomain("open3dlike", &made->registered);
    for (const char *at = made->paths; !status && at < made->paths + bytes; at += strlen(at) + 1)
        status = add_library(made, at);
    if (status) {
        free_domain(made);
        return status;
    }
    *domain = made->registered;
    while (!atomic_compare_exchange_weak(&kept, &made->next, made)) {
    }
    return NULL;
}
