#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

#include "schema/parser.h"

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static bool is_in_name(char c)
{
    return is_letter(c) || is_digit(c) || c == '_';
}

void fail_at(struct parser *parser, const char *where, const char *format, ...)
{
    if (parser->status != O3L_OK)
        return;
    int line = 1;
    const char *line_start = parser->start;
    for (const char *c = parser->start; c < where; c++)
        if (*c == '\n') {
            line++;
            line_start = c + 1;
        }
    int column = (int)(where - line_start) + 1;

    struct text message = LOCAL_TEXT(MESSAGE_BYTES);
    if (parser->schema->name)
        text_add(&message, "op '%.100s': ", parser->schema->name);
    else if (parser->schema->op)
        text_add(&message, "op '%.40s': ", parser->schema->op->signature);
    text_add(&message, "%s, line %d, column %d: ", parser->part, line, column);
    va_list values;
    va_start(values, format);
    text_add_list(&message, format, values);
    va_end(values);

    enum { CONTEXT = 60 };
    int before = column - 1 < CONTEXT ? column - 1 : CONTEXT;
    size_t after = strcspn(where, "\n");
    text_add(&message, "\n    %.*s\n    %*s^", before + (after < CONTEXT ? (int)after : CONTEXT),
             where - before, before, "");
    parser->status = error_set(O3L_BAD_LIBRARY, "%s", message.data);
}

void expected(struct parser *parser, const char *what)
{
    fail_at(parser, here(parser), "expected %s", what);
}

void *take(struct parser *parser, size_t bytes)
{
    if (parser->status != O3L_OK)
        return NULL;
    void *piece = arena_take_zeroed(parser->arena, bytes);
    if (!piece)
        parser->status = error_set(O3L_NO_MEMORY, "out of memory while reading a declaration");
    return piece;
}

void mention(struct parser *parser, const char *start, bool is_result)
{
    struct mention *made = parser->mentions ? take(parser, sizeof *made) : NULL;
    if (!made)
        return;
    *made = (struct mention){.start = start, .end = parser->at, .is_result = is_result};
    *parser->mentions = made;
    parser->mentions = &made->next;
}

const char *text_since(struct parser *parser, const char *from)
{
    const char *end = parser->at;
    while (from < end && strchr(" \t\r\n", *from))
        from++;
    while (from < end && strchr(" \t\r\n", end[-1]))
        end--;
    char *copy = take(parser, (size_t)(end - from) + 1);
    return copy ? memcpy(copy, from, (size_t)(end - from)) : "";
}

const char *here(struct parser *parser)
{
    bool skip_lines = !parser->by_lines || parser->nesting > 0;
    while (*parser->at == ' ' || *parser->at == '\t' || *parser->at == '\r' ||
           (*parser->at == '\n' && skip_lines))
        parser->at++;
    return parser->at;
}

bool peek(struct parser *parser, const char *token)
{
    const char *at = here(parser);
    size_t length = 0;
    while (token[length] && token[length] == at[length])
        length++;
    return parser->status == O3L_OK && !token[length] &&
           !(is_in_name(*token) && is_in_name(at[length]));
}

bool accept(struct parser *parser, const char *token)
{
    if (!peek(parser, token))
        return false;
    parser->at += strlen(token);
    return true;
}

void expect(struct parser *parser, const char *token)
{
    if (!accept(parser, token))
        fail_at(parser, here(parser), "expected '%s'", token);
}

bool accept_open(struct parser *parser, const char *bracket)
{
    if (!accept(parser, bracket))
        return false;
    if (++parser->nesting > MAX_NESTING)
        fail_at(parser, parser->at - 1, "expected at most %d nested brackets", MAX_NESTING);
    return parser->status == O3L_OK;
}

void expect_open(struct parser *parser, const char *bracket)
{
    if (!accept_open(parser, bracket))
        fail_at(parser, here(parser), "expected '%s'", bracket);
}

void expect_close(struct parser *parser, const char *bracket)
{
    expect(parser, bracket);
    parser->nesting--;
}

size_t peek_name(struct parser *parser)
{
    const char *at = here(parser);
    size_t length = 0;
    if (parser->status == O3L_OK && is_letter(*at))
        while (is_in_name(at[length]))
            length++;
    return length;
}

const char *read_name(struct parser *parser, const char *what)
{
    size_t length = peek_name(parser);
    if (!length)
        expected(parser, what);
    parser->at += length;
    return text_since(parser, parser->at - length);
}

bool peek_string(struct parser *parser)
{
    return peek(parser, "'") || peek(parser, "\"");
}

/* What the escape after a backslash stands for. */
static char read_escape(struct parser *parser)
{
    static const char names[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    const char *at = parser->at, *name = *at ? strchr(names, *at) : NULL;
    if (name) {
        parser->at++;
        return meanings[name - names];
    }
    bool hex = *at == 'x';
    char digits[4] = {0};
    long code = 0;
    if (hex ? strspn(at + 1, "0123456789abcdefABCDEF") >= 2 : strspn(at, "01234567") >= 3) {
        memcpy(digits, at + hex, 3 - hex);
        code = strtol(digits, NULL, hex ? 16 : 8);
        parser->at += 3;
    }
    if (code < 1 || code > 255)
        fail_at(parser, at - 1, "expected an escape such as \\\\, \\', \\n, \\101 or \\x41");
    return (char)code;
}

const char *read_string(struct parser *parser)
{
    if (!peek_string(parser)) {
        expected(parser, "a quoted string");
        return "";
    }
    const char *open = parser->at++, *close = parser->at;
    while (*close && *close != *open)
        close += *close == '\\' && close[1] ? 2 : 1;
    if (!*close)
        fail_at(parser, open, "expected a closing quote for this string");
    char *text = take(parser, (size_t)(close - open));
    if (!text)
        return "";
    for (char *out = text; parser->at < close; out++) {
        *out = *parser->at++;
        if (*out == '\\')
            *out = read_escape(parser);
    }
    parser->at = close + 1;
    return text;
}

static const char *skip_digits(const char *at)
{
    while (is_digit(*at))
        at++;
    return at;
}

/* The end of the number at `at`, which is `at` itself if there is none. */
static const char *number_end(const char *at)
{
    const char *digits = at + (*at == '-'), *end = skip_digits(digits);
    if (strncmp(digits, "inf", 3) == 0 && !is_in_name(digits[3]))
        return digits + 3;
    if (*end == '.' && (end > digits || is_digit(end[1])))
        end = skip_digits(end + 1);
    if (end == digits)
        return at;
    if (*end == 'e' || *end == 'E') {
        const char *exponent = end + 1 + (end[1] == '-' || end[1] == '+');
        if (is_digit(*exponent))
            end = skip_digits(exponent);
    }
    return end;
}

bool peek_fraction(struct parser *parser)
{
    const char *at = here(parser);
    return parser->status == O3L_OK && number_end(at) > skip_digits(at + (*at == '-'));
}

int64_t read_integer(struct parser *parser)
{
    const char *at = here(parser);
    if (number_end(at) == at || peek_fraction(parser)) {
        expected(parser, "an integer");
        return 0;
    }
    errno = 0;
    int64_t value = strtoll(at, NULL, 10);
    if (errno)
        expected(parser, "an integer that fits 64 bits");
    parser->at = number_end(at);
    return value;
}

double read_real(struct parser *parser)
{
    const char *at = here(parser), *end = number_end(at);
    char digits[80] = {0};
    if (end == at || end - at >= (ptrdiff_t)sizeof digits) {
        expected(parser, "a number");
        return 0;
    }
    memcpy(digits, at, (size_t)(end - at));
    /* strtod follows the program's locale. */
    char *point = strchr(digits, '.');
    if (point)
        *point = *localeconv()->decimal_point;
    parser->at = end;
    return strtod(digits, NULL);
}
