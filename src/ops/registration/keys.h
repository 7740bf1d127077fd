/* Keys are points from all over a cloud, evenly by area, each with the patch of surface around it.
 * The cloud is first thinned to a number of cells, so their scale comes from the cloud itself. */
#ifndef KEYS_H
#define KEYS_H

#include "surface.h"

enum { KEY_TIERS = 3 };

struct key {
    struct xyz point, normal;
    double radius; /* of its patch */
    double weight; /* From 1 on a flat patch down to 0 on one that is no surface. */
    double thickness;
    bool is_scattered; /* The patch fills space, and is neither a surface nor a line. */
};

struct keys {
    struct key *each;
    int64_t counts[KEY_TIERS]; /* The first so many are each a fair sample. The last is all. */
    int64_t described;         /* Only so many have more than their point. */
    double scale;              /* The typical radius of a patch. */
    double noise;              /* The typical variance in the tilt of a normal. */
    int dims;                  /* 2 also for points in space that all have one z. */

    struct surface thinned; /* in f32, around `middle`, with lengths in `unit` */
    struct xyz middle;
    double unit;
};

static inline int64_t patch_size(int dims)
{
    return dims == 2 ? 6 : 12;
}

/* Of a cloud with points. It describes the first tier. */
int choose_keys(o3l_call *call, const struct surface *cloud, struct keys *keys);
int describe_keys(o3l_call *call, struct keys *keys, int tier);

#endif
