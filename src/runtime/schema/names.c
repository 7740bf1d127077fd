/* Compares the names by which an op's code reaches its values with those of its declaration.
 * O3L_NAMES gives the text "(x, by)(y)", and O3L_CHOICES "MODE_3D, MODE_BEV". */
#include "schema/names.h"

#include <string.h>

struct word {
    const char *text;
    int length;
};

/* The next item of a list with commas. It is empty at the end of the list. */
static struct word next_word(const char **at)
{
    *at += strspn(*at, "(, ");
    struct word word = {*at, (int)strcspn(*at, ",)")};
    *at += word.length;
    while (word.length && word.text[word.length - 1] == ' ')
        word.length--;
    return word;
}

static bool spells(struct word word, const char *name)
{
    size_t length = strlen(name);
    bool escaped = (size_t)word.length == length + 1 && word.text[length] == '_';
    return (escaped || (size_t)word.length == length) && memcmp(word.text, name, length) == 0;
}

static int check_list(const o3l_schema *schema, const char **at, const char *what,
                      const struct parameter *parameters, int count)
{
    for (int i = 0; i <= count; i++) {
        struct word word = next_word(at);
        const char *name = i < count ? parameters[i].name : "";
        if (!spells(word, name))
            return error_set(O3L_BAD_LIBRARY,
                             "op '%s': %s %d is %.100s in the signature, but %.*s in O3L_NAMES",
                             schema->name, what, i + 1, *name ? name : "missing",
                             word.length ? word.length : (int)strlen("missing"),
                             word.length ? word.text : "missing");
    }
    *at += **at == ')';
    return O3L_OK;
}

/* A letter in upper case, a digit, or else 0. Unlike toupper, it ignores the locale. */
static int folded(char c)
{
    if (c >= 'a' && c <= 'z')
        return c - 'a' + 'A';
    return (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ? c : 0;
}

/* Whether the last whole words of the constant have the letters and digits of the choice. */
static bool ends_with(struct word constant, const char *choice)
{
    int left = constant.length;
    if (!left || memchr(constant.text, '=', (size_t)left))
        return false;
    for (size_t i = strlen(choice); i-- > 0;) {
        if (!folded(choice[i]))
            continue;
        while (left && constant.text[left - 1] == '_')
            left--;
        if (!left || folded(constant.text[left - 1]) != folded(choice[i]))
            return false;
        left--;
    }
    return !left || left == constant.length || constant.text[left - 1] == '_';
}

static int check_choices(const o3l_schema *schema, const struct parameter *argument,
                         const char *constants)
{
    if (!constants)
        return error_set(O3L_BAD_LIBRARY, "op '%s': .choices has no O3L_CHOICES for %s",
                         schema->name, argument->name);
    for (int i = 0; i < argument->rule.choice_count; i++) {
        struct word constant = next_word(&constants);
        if (!ends_with(constant, argument->rule.choices[i]))
            return error_set(
                O3L_BAD_LIBRARY,
                "op '%s': choice %d of %s is '%.100s' in the contract, but %.*s in O3L_CHOICES",
                schema->name, i + 1, argument->name, argument->rule.choices[i],
                constant.length ? constant.length : (int)strlen("missing"),
                constant.length ? constant.text : "missing");
    }
    return O3L_OK;
}

int names_check(const o3l_schema *schema)
{
    const o3l_op *op = schema->op;
    const char *at = op->names;
    if (!at && !op->choices[0])
        return O3L_OK;
    if (!at)
        return error_set(O3L_BAD_LIBRARY, "op '%s': .choices needs .names", schema->name);
    if (check_list(schema, &at, "argument", schema->arguments, schema->argument_count) ||
        check_list(schema, &at, "result", schema->results, schema->result_count))
        return O3L_BAD_LIBRARY;
    int used = 0;
    for (int i = 0; i < schema->argument_count; i++) {
        const struct parameter *argument = &schema->arguments[i];
        if (!argument->rule.choice_count)
            continue;
        const char *constants = used < O3L_MAX_CHOICE_ARGUMENTS ? op->choices[used++] : NULL;
        if (check_choices(schema, argument, constants) != O3L_OK)
            return O3L_BAD_LIBRARY;
    }
    if (used < O3L_MAX_CHOICE_ARGUMENTS && op->choices[used])
        return error_set(O3L_BAD_LIBRARY, "op '%s': no argument has the choices %.200s",
                         schema->name, op->choices[used]);
    return O3L_OK;
}
