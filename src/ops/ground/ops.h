#define GROUND_OPS(op) op(fit_plane) op(height_above_ground)
