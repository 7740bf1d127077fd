#define BOX_OPS(op)
