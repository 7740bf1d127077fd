#define WITH_GRADIENTS(op, name) op(name) op(name##_backprop_filter) op(name##_backprop_input)
#define CONV_OPS(op)                                                                               \
    WITH_GRADIENTS(op, continuous_conv)                                                            \
    WITH_GRADIENTS(op, continuous_conv_transpose)                                                  \
    WITH_GRADIENTS(op, sparse_conv) WITH_GRADIENTS(op, sparse_conv_transpose)
