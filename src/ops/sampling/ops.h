#define SAMPLING_OPS(op)
