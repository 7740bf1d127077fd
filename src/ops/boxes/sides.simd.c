/* Tries turns of the least rectangle, coarse and then fine, and scores each by how close the points
 * lie to its sides. Each lane has a turn of its own, so its sums are the same for every width.
 * Lengths are shares of the least rectangle's. */
#if REAL_BYTES == 4
#include "sides.h"

#include "core/simd/simd.h"

enum { COARSE_TURNS = 45, FINE_TURNS = 15, ROOM = COARSE_TURNS + MOST_LANES };
enum { FEWEST_POINTS = 12, MANY_POINTS = 30 };

static const struct point2 two_degrees = {0.9993908270190958, 0.03489949670250097};
static const struct point2 quarter_degree = {0.9999904807207345, 0.004363309284746571};
static const struct point2 seven_quarters_back = {0.9995335908367129, -0.03053851320982266};

struct outline {
    float *x, *y;
    int64_t count;
};

/* Rectangles around the hull, from `low` to `high` along their own two axes. */
struct rectangles {
    int count;
    float cos[ROOM], sin[ROOM], low[2][ROOM], high[2][ROOM];
};

struct choice {
    struct point2 turn;
    float score, low[2], high[2];
};

static struct point2 turned(struct point2 point, struct point2 turn)
{
    return (struct point2){point.x * turn.x - point.y * turn.y,
                           point.x * turn.y + point.y * turn.x};
}

static void make_outline(const struct sides *sides, const struct point2 *points,
                         struct outline outline)
{
    struct point2 back = {sides->direction.x, -sides->direction.y};
    for (int64_t i = 0; i < outline.count; i++) {
        struct point2 offset = {(points[i].x - sides->center.x) / sides->length,
                                (points[i].y - sides->center.y) / sides->length};
        outline.x[i] = (float)turned(offset, back).x;
        outline.y[i] = (float)turned(offset, back).y;
    }
}

/* Of `count` turns a step apart, keeps those whose area is at most the limit. */
static void enclose(struct rectangles *kept, struct outline hull, struct point2 turn,
                    struct point2 step, int count, float most_area)
{
    float cosines[ROOM] = {0}, sines[ROOM] = {0};
    for (int i = 0; i < count; i++, turn = turned(turn, step)) {
        cosines[i] = (float)turn.x;
        sines[i] = (float)turn.y;
    }
    memset(kept, 0, sizeof *kept);
    for (int first = 0; first < count; first += LANES) {
        vec cos = load(cosines + first), sin = load(sines + first);
        vec low[2] = {splat(INFINITY), splat(INFINITY)}, high[2] = {-low[0], -low[0]};
        for (int64_t i = 0; i < hull.count; i++) {
            vec along[2] = {hull.x[i] * cos + hull.y[i] * sin, hull.y[i] * cos - hull.x[i] * sin};
            UNROLLED_FOR (int axis = 0; axis < 2; axis++) {
                low[axis] = minimum(along[axis], low[axis]);
                high[axis] = maximum(along[axis], high[axis]);
            }
        }
        lane_set lanes = lanes_below(count - first) &
                         lanes_at_most((high[0] - low[0]) * (high[1] - low[1]), splat(most_area));
        store_packed(kept->cos + kept->count, cos, lanes);
        store_packed(kept->sin + kept->count, sin, lanes);
        for (int axis = 0; axis < 2; axis++) {
            store_packed(kept->low[axis] + kept->count, low[axis], lanes);
            store_packed(kept->high[axis] + kept->count, high[axis], lanes);
        }
        kept->count += lane_count(lanes);
    }
}

ALWAYS_INLINE vec to_nearest_side(vec x, vec y, vec cos, vec sin, const vec low[2],
                                  const vec high[2])
{
    vec along = x * cos + y * sin, across = y * cos - x * sin;
    return minimum(minimum(along - low[0], high[0] - along),
                   minimum(across - low[1], high[1] - across));
}

/* Replaces the choice by a rectangle that scores more. Ties go to the first. */
static void choose_closest(struct choice *best, const struct rectangles *all, struct outline points)
{
    const float on_the_side = 0.01F;
    for (int first = 0; first < all->count; first += LANES) {
        vec cos = load(all->cos + first), sin = load(all->sin + first), scores = {0};
        const vec low[] = {load(all->low[0] + first), load(all->low[1] + first)};
        const vec high[] = {load(all->high[0] + first), load(all->high[1] + first)};
        for (int64_t i = 0; i < points.count; i++) {
            vec distance =
                to_nearest_side(splat(points.x[i]), splat(points.y[i]), cos, sin, low, high);
            scores += 1 / maximum(distance, splat(on_the_side));
        }
        for (int lane = 0; lane < LANES && first + lane < all->count; lane++)
            if (scores[lane] > best->score)
                *best = (struct choice){{cos[lane], sin[lane]},
                                        scores[lane],
                                        {low[0][lane], low[1][lane]},
                                        {high[0][lane], high[1][lane]}};
    }
}

/* A bush has no sides, and a few points may line up by chance. */
static bool has_sides(const struct choice *choice, struct outline points)
{
    bool are_many = points.count >= MANY_POINTS;
    const float near = are_many ? 0.04F : 0.02F;
    const float needed = are_many ? 0.38F * (float)points.count + 5 : 0.8F * (float)points.count;
    const vec low[] = {splat(choice->low[0]), splat(choice->low[1])};
    const vec high[] = {splat(choice->high[0]), splat(choice->high[1])};
    int count = 0;
    for (int64_t i = 0; i < points.count; i += LANES) {
        vec distance =
            to_nearest_side(load(points.x + i), load(points.y + i), splat((float)choice->turn.x),
                            splat((float)choice->turn.y), low, high);
        count += lane_count(lanes_at_most(distance, splat(near)) & lanes_below(points.count - i));
    }
    return (float)count >= needed;
}

int VARIANT(follow_sides)(o3l_call *call, struct sides *sides)
{
    const float most_growth = 1.3F, least_gain = 1.03F;
    if (sides->sample_count < FEWEST_POINTS)
        return O3L_OK;
    float x[MOST_SIDE_POINTS] = {0}, y[MOST_SIDE_POINTS] = {0};
    int64_t corners = sides->hull->vertex_count;
    struct outline points = {x, y, sides->sample_count};
    struct outline hull = {.x = o3l_scratch(call, corners, 2 * sizeof(float)), .count = corners};
    if (!hull.x)
        return O3L_FAILED;
    hull.y = hull.x + corners;
    make_outline(sides, sides->sample, points);
    make_outline(sides, sides->hull->vertices, hull);

    const struct point2 unturned = {1, 0};
    struct rectangles tried;
    struct choice least = {0};
    enclose(&tried, hull, unturned, unturned, 1, INFINITY);
    choose_closest(&least, &tried, points);
    float most_area = most_growth * (least.high[0] - least.low[0]) * (least.high[1] - least.low[1]);
    struct choice best = least;
    enclose(&tried, hull, two_degrees, two_degrees, COARSE_TURNS - 1, most_area);
    choose_closest(&best, &tried, points);
    enclose(&tried, hull, turned(best.turn, seven_quarters_back), quarter_degree, FINE_TURNS,
            most_area);
    choose_closest(&best, &tried, points);
    if (best.score > least_gain * least.score && has_sides(&best, points))
        sides->direction = turned(sides->direction, best.turn);
    return O3L_OK;
}
#endif
