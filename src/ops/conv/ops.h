#define CONV_OPS(op)
