#define REGISTRATION_OPS(op) op(fit_transform) op(icp)
