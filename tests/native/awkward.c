/* Names and texts that mean something in the languages that we generate. Each op returns its
 * arguments. */
#include <open3dlike/op.h>

static int echo(o3l_call *call)
{
    for (int32_t i = 0; i < call->arg_count; i++)
        if (o3l_emit(call, i, call->args[i]) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

#define TEXT "'a\\'b\\\"\\\"\\\" \\\\n */ ?\?/ | `é` \xe2\x80\xa8\\x01\\n{{ 1 }}\\\\'"

static const o3l_op quote_op = {
    .signature = "new::quote(str text=" TEXT ") -> str same",
    .contract = "text: " TEXT " | '<b>'",
    .doc = "Ends */ a comment, \"\"\" a docstring, and has é \\N{x} {{ 1 }}.\n"
           "\n"
           "# <script>alert(1)</script> *bold* [a](b) &amp; ```\n"
           "1. A line that ends in \\\n"
           "@param text A | in a cell ?\?/\n"
           "@return same Ends in \\\n"
           "@example\n"
           ">>> print('```')\n"
           "```",
    .run = echo,
};

static const o3l_op class_op = {
    .signature = "new::class(int self, int attrs, int errno, int return_types, int class=1, "
                 "float Attrs=-inf, int lambda=-9223372036854775808) "
                 "-> (int self, int index, int Class, int int, int delete, float float, int EOF)",
    .doc = "Ends in a quote: \"",
    .run = echo,
};

static const o3l_op list_op = {
    .signature = "new::list(int int, bool bool=True) -> (int, bool)",
    .contract = "list_result",
    .run = echo,
};

static const o3l_op any_op = {
    .signature = "new::Any(float a_b=1, float aB=2, *, int late) -> (float, float, int)",
    .contract = "internal",
    .run = echo,
};

O3L_LIBRARY(&quote_op, &class_op, &list_op, &any_op)
