#define GROUND_OPS(op) op(classify_ground) op(fit_plane) op(height_above_ground)
