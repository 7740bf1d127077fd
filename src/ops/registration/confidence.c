/* Each key of one cloud is moved to the other, where a few probes for nearest points feel the
 * surface beside it. The other cloud so needs no normals and no thinning, and its size costs
 * nothing. All lengths are in the keys' scale, and all geometry is in the keys' own frame. */
#include "confidence.h"

#include "cholesky.h"

enum { KEYS_PER_TASK = 64, SPACING_SAMPLES = 24, LEAST_SPACING_SAMPLES = 4, BISECTIONS = 20 };
/* Probes lie on both sides of a match along two axes, and off the surface. */
enum { LEFT, RIGHT, AHEAD, BEHIND, ABOVE, PROBES };
/* A target with more than so many times the source's points gives no keys. */
enum { LARGEST_KEYED_TARGET = 4 };

#define REACH 4.0            /* A key further from the other cloud is out of its view. */
#define PROBE_REACH 0.8      /* of the key's radius */
#define TOLERANCE 0.45       /* Agreement falls to nothing at this height over the key's plane. */
#define LEAST_COSINE 0.8     /* between normals that agree */
#define MOST_SIDEWAYS 0.15   /* A key further beside the other surface is past its edge. */
#define CONTRADICTION 6.0    /* The weight of a key that contradicts, */
#define OUT_OF_VIEW 0.001    /* and of one that is out of view, where one that agrees has 1. */
#define COINCIDENCE 0.2      /* of the other cloud's spacing */
#define CLEAR_CONFIDENCE 0.4 /* From here on, no more keys are needed. */

struct verdict {
    double agreement; /* above 0 if the key agrees */
    bool contradicts, coincides;
    struct xyz other_normal;
};

struct comparison {
    const struct keys *keys;
    const struct surface *other;
    struct motion there, back;
    double coarseness; /* How much wider than a key's patch the other cloud's must be. */
    double spacing;    /* of the other cloud's points */
    struct verdict *verdicts;
    int64_t first; /* of the keys that a loop judges */
};

static struct xyz point_of_other(const struct comparison *comparison, int32_t row)
{
    return moved(&comparison->back, row_at(&comparison->other->points, row));
}

/* Looks at the other cloud around those of a few keys that lie on it. */
static int measure_spacing(o3l_call *call, struct comparison *comparison)
{
    const struct keys *keys = comparison->keys;
    const struct rows *points = &comparison->other->points;
    int64_t tries = smaller(keys->counts[0], SPACING_SAMPLES), count = 0;
    int64_t k = smaller(patch_size(keys->dims), comparison->other->count);
    struct xyz queries[SPACING_SAMPLES] = {0};
    int32_t rows[SPACING_SAMPLES * NORMAL_NEIGHBORS];
    double ratios[SPACING_SAMPLES], spacings[SPACING_SAMPLES];
    for (int64_t i = 0; i < tries; i++)
        queries[i] = moved(&comparison->there, keys->each[i * keys->counts[0] / tries].point);
    if (find_nearest_rows(call, comparison->other, queries, tries, k, rows) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; i < tries; i++) {
        struct xyz nearest = row_at(points, rows[i * k]);
        double radius = norm(minus(row_at(points, rows[i * k + k - 1]), queries[i]));
        spacings[count] = radius;
        for (int64_t j = 1; j < k; j++) {
            double apart = norm(minus(row_at(points, rows[i * k + j]), nearest));
            spacings[count] = apart > 0 ? fmin(spacings[count], apart) : spacings[count];
        }
        double own_radius = keys->each[i * keys->counts[0] / tries].radius;
        ratios[count] = own_radius > 0 ? radius / own_radius : 1;
        count += 2 * norm(minus(nearest, queries[i])) < radius && radius < INFINITY;
    }
    comparison->spacing = quantile_of(spacings, count, 0.5);
    comparison->coarseness =
        count < LEAST_SPACING_SAMPLES ? 1 : fmax(quantile_of(ratios, count, 0.5) / 1.2, 1);
    return O3L_OK;
}

/* Near the key they lie in its own plane. Further off, a surface that it stands before would be at
 * right angles to the line between them. */
static void place_probes(const struct comparison *comparison, const struct key *key,
                         struct xyz match, struct xyz probes[PROBES])
{
    struct xyz offset = minus(key->point, match), up = {0, 0, 1};
    bool is_near = norm(offset) < comparison->keys->scale * comparison->coarseness;
    struct xyz normal = is_near ? key->normal : unit(offset);
    bool is_curve = comparison->keys->dims == 2;
    struct xyz axis = is_curve || fabs(normal.z) < 0.6 ? up : (struct xyz){1, 0, 0};
    double reach = PROBE_REACH * key->radius * comparison->coarseness;
    struct xyz left = scaled(unit(cross(normal, axis)), reach);
    struct xyz ahead = is_curve ? (struct xyz){0, 0, 0} : cross(normal, left);
    const struct xyz steps[PROBES] = {left, scaled(left, -1), ahead, scaled(ahead, -1),
                                      scaled(normal, reach)};
    for (int i = 0; i < PROBES; i++)
        probes[i] = moved(&comparison->there, plus(match, steps[i]));
}

static void judge(const struct comparison *comparison, const struct key *key, struct xyz match,
                  const int32_t rows[PROBES], struct verdict *verdict)
{
    struct xyz felt[PROBES], offset = minus(key->point, match);
    double height = dot(offset, key->normal), squares = height * height;
    for (int i = 0; i < PROBES; i++) {
        if (rows[i] == NO_ROW)
            return;
        felt[i] = point_of_other(comparison, rows[i]);
        height = dot(minus(felt[i], key->point), key->normal);
        squares += i == ABOVE ? 0 : height * height;
    }
    double scale = comparison->keys->scale * comparison->coarseness;
    double reach = PROBE_REACH * key->radius * comparison->coarseness;
    struct xyz across = scaled(minus(felt[LEFT], felt[RIGHT]), 0.5 / reach);
    struct xyz along = comparison->keys->dims == 2
                           ? (struct xyz){0, 0, 1}
                           : scaled(minus(felt[AHEAD], felt[BEHIND]), 0.5 / reach);
    struct xyz area = cross(across, along), normal = unit(area);
    if (!(norm(area) > 0.25)) /* The probes fell onto an edge or a line. */
        return;
    double cosine = dot(normal, key->normal), distance = norm(offset);
    double agreement = 1 - squares / PROBES / (TOLERANCE * scale * TOLERANCE * scale);
    if (distance < scale && agreement > 0 && fabs(cosine) > LEAST_COSINE) {
        /* Points that fill space, such as leaves, would agree with any plane. */
        bool is_solid =
            norm(minus(felt[ABOVE], plus(match, scaled(key->normal, reach)))) < reach / 2;
        verdict->agreement = is_solid ? 0 : agreement;
        verdict->other_normal = scaled(normal, copysign(1, cosine));
    } else {
        verdict->contradicts = norm(cross(offset, normal)) < MOST_SIDEWAYS * scale;
    }
}

static int judge_some(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct comparison *comparison = context;
    const struct key *keys = comparison->keys->each + comparison->first + begin;
    struct verdict *verdicts = comparison->verdicts + comparison->first + begin;
    struct xyz queries[KEYS_PER_TASK * PROBES] = {0}, matches[KEYS_PER_TASK];
    int32_t rows[KEYS_PER_TASK], felt[KEYS_PER_TASK * PROBES], probed[KEYS_PER_TASK];
    for (int64_t i = 0; i < end - begin; i++) {
        queries[i] = moved(&comparison->there, keys[i].point);
        rows[i] = NO_ROW;
    }
    double reach = REACH * comparison->keys->scale * comparison->coarseness;
    if (find_closest(call, comparison->other, queries, end - begin, reach, rows, NULL) != O3L_OK)
        return O3L_FAILED;
    int64_t count = 0;
    for (int32_t i = 0; i < end - begin; i++) {
        verdicts[i] = (struct verdict){0};
        if (rows[i] == NO_ROW)
            continue;
        matches[i] = point_of_other(comparison, rows[i]);
        verdicts[i].coincides =
            norm(minus(matches[i], keys[i].point)) <= COINCIDENCE * comparison->spacing;
        if (!(keys[i].weight > 0))
            continue;
        place_probes(comparison, &keys[i], matches[i], queries + count * PROBES);
        for (int probe = 0; probe < PROBES; probe++)
            felt[count * PROBES + probe] = rows[i];
        probed[count++] = i;
    }
    if (find_closest(call, comparison->other, queries, count * PROBES, INFINITY, felt, NULL) !=
        O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; i < count; i++)
        judge(comparison, &keys[probed[i]], matches[probed[i]], felt + i * PROBES,
              &verdicts[probed[i]]);
    return O3L_OK;
}

/* Adds to the lower triangle the symmetric part of a b', where each is how far a small turn and
 * shift move a point at `arm` along that normal. */
static void add_product(double sums[6][6], double weight, struct xyz arm, struct xyz normal,
                        struct xyz other_normal)
{
    struct xyz turn = cross(arm, normal), other_turn = cross(arm, other_normal);
    const double a[] = {turn.x, turn.y, turn.z, normal.x, normal.y, normal.z};
    const double b[] = {other_turn.x,   other_turn.y,   other_turn.z,
                        other_normal.x, other_normal.y, other_normal.z};
    for (int row = 0; row < 6; row++)
        for (int column = 0; column <= row; column++)
            sums[row][column] += weight / 2 * (a[row] * b[column] + b[row] * a[column]);
}

/* The greatest share below 1 for which part - share * whole is positive definite. */
static double least_share(double part[6][6], double whole[6][6])
{
    double share = 0, step = 0.5;
    for (int round = 0; round < BISECTIONS; round++, step /= 2) {
        double rest[6][6];
        for (int row = 0; row < 6; row++)
            for (int column = 0; column <= row; column++)
                rest[row][column] = part[row][column] - (share + step) * whole[row][column];
        share += factor(rest) ? step : 0;
    }
    return share;
}

/* In the weakest direction. The two sides' normals are multiplied, so that their noise, which would
 * seem to hold a plane in place, cancels. Some of it does not, since probes follow their key. */
static double share_that_agrees(const struct comparison *comparison, int64_t count)
{
    const struct key *keys = comparison->keys->each;
    const struct verdict *verdicts = comparison->verdicts;
    struct xyz center = {0, 0, 0};
    double agreeing = 0, squares = 0, agreed[6][6] = {0}, seen[6][6] = {0};
    for (int64_t i = 0; i < count; i++) {
        double weight = verdicts[i].agreement > 0 ? keys[i].weight : 0;
        struct xyz offset = minus(keys[i].point, comparison->keys->middle);
        agreeing += weight;
        center = plus(center, scaled(offset, weight));
        squares += weight * dot(offset, offset);
    }
    if (agreeing < 5 * comparison->keys->dims - 3)
        return 0;
    center = scaled(center, 1 / agreeing);
    double radius = sqrt(squares / agreeing - dot(center, center));
    /* On a curve, twice as many keys lie straight before a point of the other cloud. */
    double contradiction = comparison->keys->dims == 2 ? CONTRADICTION / 2 : CONTRADICTION;
    for (int64_t i = 0; i < count; i++) {
        if (!(keys[i].weight > 0))
            continue;
        struct xyz arm = minus(minus(keys[i].point, comparison->keys->middle), center);
        arm = scaled(arm, 1 / radius);
        double weight = verdicts[i].contradicts ? contradiction : OUT_OF_VIEW;
        if (verdicts[i].agreement > 0) {
            weight = 1;
            add_product(agreed, keys[i].weight * verdicts[i].agreement, arm, keys[i].normal,
                        verdicts[i].other_normal);
        }
        add_product(seen, keys[i].weight * weight, arm, keys[i].normal, keys[i].normal);
    }
    for (int i = 0; i < 6; i++) {
        seen[i][i] += 0.5 + 1e-3 * agreeing; /* So a direction that nothing holds gets 0. */
        agreed[i][i] -= 0.4 * agreeing * comparison->keys->noise;
        bool is_in_plane = i >= FIRST_IN_PLANE && i < FIRST_IN_PLANE + DIRECTIONS_IN_PLANE;
        if (comparison->keys->dims == 2 && !is_in_plane)
            agreed[i][i] = seen[i][i];
    }
    return least_share(agreed, seen);
}

/* Points that sample no surface can confirm a pose only by falling onto the other's points. Those
 * on a surface must all do so, since a scanner draws the same pattern on any flat ground. */
static double score_of(const struct comparison *comparison, int64_t count)
{
    double coinciding = 0, scattered = 0, scattered_coinciding = 0;
    for (int64_t i = 0; i < count; i++) {
        coinciding += comparison->verdicts[i].coincides;
        scattered += comparison->keys->each[i].is_scattered;
        scattered_coinciding +=
            comparison->keys->each[i].is_scattered && comparison->verdicts[i].coincides;
    }
    if (coinciding >= 0.99 * (double)count)
        return 1;
    if (scattered < 0.4 * (double)count || scattered < 20)
        return share_that_agrees(comparison, count);
    /* Chance lines up many of the points that fill a plane. */
    double on_surfaces = comparison->keys->dims == 2 ? 0 : share_that_agrees(comparison, count);
    return fmax(scattered_coinciding / scattered, on_surfaces);
}

static int score_one_way(o3l_call *call, const struct surface *cloud, struct keys *keys,
                         const struct surface *other, const struct motion *motion, double *score)
{
    *score = 0;
    if (!keys->each && choose_keys(call, cloud, keys) != O3L_OK)
        return O3L_FAILED;
    if (!keys->counts[0])
        return O3L_OK;
    int64_t mark = o3l_mark(call);
    struct comparison comparison = {
        keys, other, *motion, inverse_of(motion),
        .verdicts = o3l_scratch(call, keys->counts[KEY_TIERS - 1], sizeof(struct verdict))};
    if (!comparison.verdicts || measure_spacing(call, &comparison))
        return O3L_FAILED;
    for (int tier = 0; tier < KEY_TIERS; tier++) {
        int64_t count = keys->counts[tier];
        if (describe_keys(call, keys, tier) ||
            o3l_parallel_for(call, count - comparison.first, KEYS_PER_TASK, judge_some,
                             &comparison))
            return O3L_FAILED;
        comparison.first = count;
        *score = score_of(&comparison, count);
        if (*score >= CLEAR_CONFIDENCE)
            break;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int find_confidence(o3l_call *call, struct confirmation *confirmation, const struct motion *motion,
                    double enough, double *confidence)
{
    const struct surface *source = confirmation->source, *target = confirmation->target;
    *confidence = 0;
    if (!source->count || !target->count)
        return O3L_OK;
    if (score_one_way(call, source, &confirmation->source_keys, target, motion, confidence))
        return O3L_FAILED;
    if (target->count > LARGEST_KEYED_TARGET * source->count)
        return O3L_OK;
    const struct motion inverse = inverse_of(motion);
    double backwards = 0;
    if (*confidence / 2 < enough &&
        score_one_way(call, target, &confirmation->target_keys, source, &inverse, &backwards))
        return O3L_FAILED;
    *confidence = (*confidence + backwards) / 2;
    return O3L_OK;
}
