#include "check/predict.h"

#include <string.h>

#include "check/evaluate.h"
#include "check/sizes.h"

o3l_dtype predict_dtype(const struct frame *frame, const struct rule *rule)
{
    if (rule->type_variable != NOWHERE)
        return frame->types[rule->type_variable];
    if (rule->dtype_argument != NOWHERE)
        return frame->args[rule->dtype_argument].dtype;
    bool is_one = rule->dtypes && !(rule->dtypes & (rule->dtypes - 1));
    return is_one ? dtype_at(__builtin_ctz(rule->dtypes)) : 0;
}

static void add_axis(struct prediction *shape, int64_t length, const char *formula)
{
    shape->lengths[shape->rank] = length;
    shape->formulas[shape->rank++] = formula;
}

static void expand(const struct frame *frame, const struct shape *declared,
                   struct prediction *shape)
{
    const struct size *group = NULL;
    if (declared->group != NOWHERE) {
        group = size_so_far(frame, declared->axes[declared->group].size);
        if (!group || group->rank == NOWHERE || group->rank + declared->count - 1 > O3L_MAX_RANK) {
            shape->rank = O3L_UNKNOWN;
            return;
        }
    }
    shape->rank = 0;
    for (int i = 0; i < declared->count; i++) {
        const struct axis *axis = &declared->axes[i];
        int64_t length;
        if (group && i == declared->group)
            for (int place = 0; place < group->rank; place++)
                add_axis(shape, group->axes[place], NULL);
        else if (axis->length && evaluate(frame, axis->length, &length) && length >= 0)
            add_axis(shape, length, axis->text);
        else
            add_axis(shape, O3L_UNKNOWN, axis->text);
    }
}

/* Keeps only what also holds for the other shape. */
static void keep_common(const struct frame *frame, const struct shape *declared,
                        struct prediction *shape)
{
    struct prediction other;
    expand(frame, declared, &other);
    if (other.rank != shape->rank)
        shape->rank = O3L_UNKNOWN;
    for (int i = 0; i < shape->rank; i++) {
        const char *formula = shape->formulas[i];
        if (shape->lengths[i] != other.lengths[i])
            shape->lengths[i] = O3L_UNKNOWN;
        if (formula && !(other.formulas[i] && strcmp(formula, other.formulas[i]) == 0))
            shape->formulas[i] = NULL;
    }
}

void predict_shape(const struct frame *frame, const struct rule *rule, struct prediction *shape)
{
    int64_t holds;
    if (!rule->shape) {
        shape->rank = O3L_UNKNOWN;
    } else if (rule->otherwise && evaluate(frame, rule->condition.expr, &holds)) {
        expand(frame, holds ? rule->shape : rule->otherwise, shape);
    } else {
        expand(frame, rule->shape, shape);
        if (rule->otherwise)
            keep_common(frame, rule->otherwise, shape);
        for (const struct shape *each = rule->shape->alternative; each; each = each->alternative)
            keep_common(frame, each, shape);
    }
}

int64_t predict_at_most(const struct frame *frame, int size)
{
    int64_t least = O3L_UNKNOWN;
    for (const struct size_bound *each = frame->schema->bounds; each; each = each->next) {
        int64_t applies = 1, limit;
        if (each->size != size ||
            (each->condition.expr && !evaluate(frame, each->condition.expr, &applies)) ||
            !applies || !evaluate(frame, each->limit.expr, &limit))
            continue;
        if (least == O3L_UNKNOWN || limit < least)
            least = limit < 0 ? 0 : limit;
    }
    return least;
}
