/* The terrain under a cloud, in the steps of docs/methods/ground.md. One low point stands for each
 * cell. The cells that are surely ground are the seeds, the ground grows from them, and each cell
 * gets a plane through the ground nearby.
 *
 * All lengths here are in cells. Every step looks only a fixed way around it, and breaks ties by
 * position, which is what lets tiles agree. */
#ifndef GROUND_H
#define GROUND_H

#include <math.h>

#include "cell_grid.h"
#include "core/arrays.h"
#include "core/simd/variants.h"

struct ground_request {
    const o3l_array *points, *queries; /* Without queries, the points are measured. */
    const uint8_t *known_ground;       /* or NULL */
    struct segments items, query_items;
    double cell_size, max_object_size, max_slope; /* as the caller gave them */
    double tolerance;                             /* NaN to follow the slope and the roughness */
    void *heights;                                /* One of these two is the result. */
    bool *mask;
};

typedef int ground_kernel(o3l_call *call, void *request, int64_t first_item, int64_t end_item);
DECLARE_VARIANTS(ground_kernel, measure_items);

/* A point, divided by the cell size. */
struct position {
    double x, y, z;
};

/* A plane through a cell's point and its neighbours, and their distance from it. */
struct tangent {
    float slope_x, slope_y, roughness;
};

#define SMOOTH 0.15F /* A road or a roof is less rough than this. */

/* How far a smooth slope falls from the middle of a square to a corner, for each cell of its
 * radius. A rough one, such as a tree's, is allowed next to nothing. */
static inline float slope_allowance(struct tangent tangent)
{
    float roughness = tangent.roughness / 0.3F;
    return 1.1F * (fabsf(tangent.slope_x) + fabsf(tangent.slope_y)) / (1 + roughness * roughness);
}

enum { NEIGHBORS = 20 };

/* What is known of the occupied cells of one item. Each step adds to it. */
struct cells {
    struct cell_grid grid;
    const o3l_array *points;
    int64_t first_row; /* of the item */
    double scale;      /* from their units to cells */
    double max_object_size;
    float max_slope;

    struct position *lows;
    bool *is_wall; /* Many of its points lie just above the low one. */

    bool *is_pit;                    /* set by lift_pits */
    int32_t (*neighbors)[NEIGHBORS]; /* set by find_tangents: nearest first, and then -1 */
    struct tangent *tangents;        /* the same */
    bool *is_ground;                 /* The seeds after find_seeds, and all after grow_ground. */
};

#define MAX_LEVEL 1e12 /* z is cut off here, so that a float holds the squares of its slopes. */

static inline struct position position_at(const struct cells *cells, int64_t point)
{
    int64_t place = 3 * (cells->first_row + point);
    double z = real_at(cells->points, place + 2) * cells->scale;
    z = z > -MAX_LEVEL ? z : -MAX_LEVEL;
    return (struct position){real_at(cells->points, place) * cells->scale,
                             real_at(cells->points, place + 1) * cells->scale,
                             z < MAX_LEVEL ? z : MAX_LEVEL};
}

/* By z, then y, then x, so that the order of the rows does not matter. */
static inline bool is_lower(struct position a, struct position b)
{
    return a.z < b.z || (a.z == b.z && (a.y < b.y || (a.y == b.y && a.x < b.x)));
}

/* Only the f32 variants of the steps are defined. */
typedef int cells_step(o3l_call *call, struct cells *cells);
cells_step VARIANTS_OF(lift_pits, f32);
cells_step VARIANTS_OF(find_tangents, f32);
cells_step find_seeds;
cells_step VARIANTS_OF(grow_ground, f32);

/* The terrain in one cell. `anchor` lies on it, and its z is NaN if there is no ground at all. */
struct facet {
    struct position anchor;
    struct tangent tangent;
};

struct terrain {
    const struct cells *cells;
    const struct cell_grid *wanted; /* the cells that need a facet */
    double corner[2];               /* of cell (0, 0) */
    struct facet *facets;
};

typedef int terrain_kernel(o3l_call *call, const struct terrain *terrain);
terrain_kernel VARIANTS_OF(fit_terrain, f32);

#endif
