/* Reads a node's attributes once, when a session is made. They come from a file, so nothing in
 * them is trusted. */
#include "ort_node.h"

#include <stdlib.h>

enum { FORMAT = 1 };

#define REFUSE(node, ...) refusal((node)->api, o3l_op_name((node)->op), __VA_ARGS__)

static ort_status *read_text(const struct node *node, const ort_info *info, const char *name,
                             char **text)
{
    size_t bytes = 0;
    ort_status *status = node->api->KernelInfoGetAttribute_string(info, name, NULL, &bytes);
    if (status)
        return status;
    *text = calloc(bytes + 1, 1);
    return *text ? node->api->KernelInfoGetAttribute_string(info, name, *text, &bytes)
                 : REFUSE(node, "out of memory");
}

/* ONNX's float attributes are float32, so ours are tensors. */
static ort_status *read_real(const struct node *node, const ort_info *info, struct source *source)
{
    const ort_api *api = node->api;
    ort_allocator *allocator = NULL;
    ort_value *tensor = NULL;
    struct tensor_view view;
    ort_status *status = api->GetAllocatorWithDefaultOptions(&allocator);
    if (!status)
        status = api->KernelInfoGetAttribute_tensor(info, source->name, allocator, &tensor);
    if (!status)
        status = view_tensor(api, tensor, &view);
    if (!status && !read_number(&view.array, O3L_KIND_FLOAT, &source->value))
        status = REFUSE(node, "the attribute %s must be a tensor of one float", source->name);
    if (tensor)
        api->ReleaseValue(tensor);
    return status;
}

static ort_status *read_attribute(const struct node *node, const ort_info *info,
                                  struct source *source)
{
    o3l_value *value = &source->value;
    ort_status *status = NULL;
    char *text = NULL;
    int64_t element = 0;
    value->kind = source->kind;
    switch (source->kind) {
    case O3L_KIND_INT:
    case O3L_KIND_BOOL:
        return node->api->KernelInfoGetAttribute_int64(info, source->name, &value->integer);
    case O3L_KIND_FLOAT:
        return read_real(node, info, source);
    case O3L_KIND_STR:
        status = read_text(node, info, source->name, &text);
        value->text = text;
        value->length = text ? (int64_t)strlen(text) : 0;
        return status;
    case O3L_KIND_DTYPE:
        status = node->api->KernelInfoGetAttribute_int64(info, source->name, &element);
        value->dtype = dtype_of_element(element);
        return status || value->dtype ? status
                                      : REFUSE(node, "%s is no dtype that ops take", source->name);
    default:
        return REFUSE(node, "%s cannot be an attribute", source->name);
    }
}

/* Ends the word at *at, and moves past it. NULL if there is none. */
static char *next_word(char **at)
{
    char *word = *at + strspn(*at, " "), *end = word + strcspn(word, " ");
    *at = *end ? end + 1 : end;
    *end = 0;
    return *word ? word : NULL;
}

/* Enters a source as the next item of `list` if its name has a dot, and else as an argument. */
static ort_status *place_source(struct node *node, struct source *source, struct source **list)
{
    if (strchr(source->name, '.')) {
        if (!*list)
            return REFUSE(node, "the node has the item %s outside a list", source->name);
        source->kind = (*list)->kind;
        (*list)->value.length++;
        return NULL;
    }
    *list = NULL;
    int32_t argument = o3l_find_argument(node->op, source->name);
    if (argument < 0)
        return REFUSE(node, "has no argument %s; a later release may have made this model",
                      source->name);
    source->kind = o3l_argument_at(node->op, argument)->kind;
    node->source_of_argument[argument] = (int32_t)(source - node->sources);
    return NULL;
}

static ort_status *read_sources(struct node *node, const ort_info *info, size_t input_count)
{
    size_t most = 1, inputs = 0;
    for (const char *at = node->names; *at; at++)
        most += *at == ' ';
    node->sources = calloc(most, sizeof *node->sources);
    if (!node->sources)
        return REFUSE(node, "out of memory");
    struct source *list = NULL;
    for (char *at = node->names, *word; (word = next_word(&at));) {
        struct source *source = &node->sources[node->source_count++];
        *source = (struct source){.name = word, .input = NO_PLACE};
        char *how = word + strcspn(word, "=");
        if (*how)
            *how++ = 0;
        ort_status *status = place_source(node, source, &list);
        if (status)
            return status;
        if (strcmp(how, "input") == 0) {
            source->input = (int32_t)inputs++;
        } else if (strcmp(how, "attribute") == 0) {
            status = read_attribute(node, info, source);
        } else if (strcmp(how, "list") == 0 && !list) {
            source->value.kind = O3L_KIND_LIST;
            list = source;
        } else if (strcmp(how, "none") != 0) {
            status = REFUSE(node, "%s cannot come from '%s'", word, how);
        }
        if (status)
            return status;
    }
    return inputs == input_count
               ? NULL
               : REFUSE(node, "the node has %zu inputs, but names %zu", input_count, inputs);
}

static int is_tensor_or_number(const o3l_parameter *result)
{
    return !result->is_list && (result->kind == O3L_KIND_ARRAY || result->kind == O3L_KIND_INT ||
                                result->kind == O3L_KIND_FLOAT || result->kind == O3L_KIND_BOOL);
}

static ort_status *read_outputs(struct node *node, char *names, size_t output_count)
{
    size_t outputs = 0;
    for (char *at = names, *word; (word = next_word(&at));) {
        int32_t result = o3l_find_result(node->op, word);
        if (result < 0 || node->output_of_result[result] != NO_PLACE)
            return REFUSE(node, "has no result %s, or the node names it twice", word);
        if (!is_tensor_or_number(o3l_result_at(node->op, result)))
            return REFUSE(node, "its result %s is neither a tensor nor a number", word);
        node->output_of_result[result] = (int32_t)outputs++;
    }
    return outputs == output_count
               ? NULL
               : REFUSE(node, "the node has %zu outputs, but names %zu", output_count, outputs);
}

static int32_t *new_places(int32_t count)
{
    int32_t *places = calloc((size_t)count + 1, sizeof *places);
    for (int32_t i = 0; places && i < count; i++)
        places[i] = NO_PLACE;
    return places;
}

static ort_status *read_node(struct node *node, const ort_info *info)
{
    const ort_api *api = node->api;
    node->source_of_argument = new_places(o3l_argument_count(node->op));
    node->output_of_result = new_places(o3l_result_count(node->op));
    if (!node->source_of_argument || !node->output_of_result)
        return REFUSE(node, "out of memory");
    int64_t format = 0;
    size_t inputs = 0, outputs = 0;
    char *results = NULL;
    ort_status *status = api->KernelInfoGetAttribute_int64(info, "open3dlike.format", &format);
    if (!status && format != FORMAT)
        status =
            REFUSE(node, "the node has format %lld, and this release reads only %d: upgrade it",
                   (long long)format, FORMAT);
    if (!status)
        status = api->KernelInfo_GetInputCount(info, &inputs);
    if (!status)
        status = api->KernelInfo_GetOutputCount(info, &outputs);
    if (!status)
        status = read_text(node, info, "open3dlike.arguments", &node->names);
    if (!status && node->names)
        status = read_sources(node, info, inputs);
    if (!status)
        status = read_text(node, info, "open3dlike.results", &results);
    if (!status && results)
        status = read_outputs(node, results, outputs);
    free(results);
    return status;
}

ort_status *node_create(const ort_api *api, const o3l_schema *op, const ort_info *info,
                        struct node **node)
{
    struct node *made = calloc(1, sizeof *made);
    if (!made)
        return refusal(api, o3l_op_name(op), "out of memory");
    made->api = api;
    made->op = op;
    ort_status *status = read_node(made, info);
    if (status)
        node_free(made);
    else
        *node = made;
    return status;
}

void node_free(struct node *node)
{
    if (!node)
        return;
    for (int32_t i = 0; i < node->source_count; i++)
        if (node->sources[i].value.kind == O3L_KIND_STR)
            free((char *)node->sources[i].value.text);
    free(node->sources);
    free(node->names);
    free(node->source_of_argument);
    free(node->output_of_result);
    free(node);
}
