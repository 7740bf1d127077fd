/* The derivatives of every search's distances. pair_distances.h has the formulas. */
#include "core/arrays.h"
#include "core/segments/segments.h"
#include "pair_distances.h"

#define PAIRS(args)                                                                                \
    (struct pairs)                                                                                 \
    {                                                                                              \
        .points = (args).points->array, .queries = (args).queries->array,                          \
        .indices = (args).indices->array, .row_splits = (args).splits->array,                      \
        .radii = (args).normalize_distances->integer ? (args).radii->array : NULL,                 \
        .items = (args).items->integer, .metric = (enum pair_metric)(args).metric->choice          \
    }

#define PAIR_OPTIONS                                                                               \
    "Tensor? splits=None, str metric='euclidean', int items=0, Tensor? radii=None, "               \
    "bool normalize_distances=False)"
#define PAIR_CONTRACT                                                                              \
    "T: f32 | f64\n"                                                                               \
    "points: T[...P, D]\n"                                                                         \
    "queries: T[...Q, D]\n"                                                                        \
    "indices: i32 | i64 [...E] >= -1\n"                                                            \
    "splits: splits[Q] within E\n"                                                                 \
    "metric: 'L1' | 'L2' | 'Linf' | 'euclidean'\n"                                                 \
    "items: >= 0\n"                                                                                \
    "radii: T[Q] setting\n"                                                                        \
    "require given(splits) or E % Q == 0\n"                                                        \
    "require items == 0 or (P % items == 0 and Q % items == 0)\n"                                  \
    "internal\n"
#define PAIR_DOC                                                                                   \
    "@param points The points that were searched among.\n"                                         \
    "@param queries The positions that were searched around.\n"                                    \
    "@param indices The neighbours of all queries, row after row. One that is no row of `points` " \
    "stands for no pair.\n"                                                                        \
    "@param splits Divides them into rows. None is rows of equal length.\n"                        \
    "@param metric L2 is the square of the Euclidean distance.\n"                                  \
    "@param items If not 0, both clouds are so many equal batch items, indices count from the "    \
    "start of an item, and a row has no more pairs than its item has points.\n"                    \
    "@param radii The radius of each query.\n"                                                     \
    "@param normalize_distances Whether each distance is divided by that, squared for L2.\n"
#define DIRECTION_DOC(name)                                                                        \
    "@param points_" name " A direction in which the points move.\n"                               \
    "@param queries_" name " The same for the queries.\n"
#define GRADIENT_RESULTS " -> (Tensor points_gradient, Tensor queries_gradient)"
#define GRADIENT_CONTRACT                                                                          \
    "gradient: T[...E]\n"                                                                          \
    "-> points_gradient: T[...P, D]\n"                                                             \
    "-> queries_gradient: T[...Q, D]\n"
#define GRADIENT_DOC                                                                               \
    "@param gradient The gradient of the distances.\n"                                             \
    "@return points_gradient For the points.\n"                                                    \
    "@return queries_gradient For the queries.\n"
#define TANGENT_CONTRACT "points_tangent: T[...P, D]\nqueries_tangent: T[...Q, D]\n"
#define GRADIENTS_AS_TANGENTS                                                                      \
    "points_tangent=grad(points_gradient), queries_tangent=grad(queries_gradient)"
#define EXAMPLE_START                                                                              \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> pair = [[3.0, 4]], [[0.0, 0]], [0]\n"

static void add_direction(struct pairs *pairs, o3l_argument points, o3l_argument queries)
{
    pairs->directions[pairs->direction_count++] = (struct direction){points->array, queries->array};
}

static int output_measures(o3l_call *call, int32_t result, const struct pairs *pairs)
{
    const o3l_array *indices = pairs->indices;
    o3l_array *out = o3l_output(call, result, pairs->points->dtype, indices->rank, indices->shape);
    return out ? measure_pairs(call, pairs, out) : O3L_FAILED;
}

static int output_sums(o3l_call *call, int32_t points_result, int32_t queries_result,
                       const struct pairs *pairs, const o3l_array *weights)
{
    const o3l_array *points = pairs->points, *queries = pairs->queries;
    o3l_array *to_points =
        o3l_output(call, points_result, points->dtype, points->rank, points->shape);
    o3l_array *to_queries =
        o3l_output(call, queries_result, points->dtype, queries->rank, queries->shape);
    return to_points && to_queries ? spread_pairs(call, pairs, weights, to_points, to_queries)
                                   : O3L_FAILED;
}

O3L_NAMES(neighbor_distances,
          (points, queries, indices, splits, metric, items, radii, normalize_distances), (out));

static int neighbor_distances(o3l_call *call)
{
    struct neighbor_distances_args args = neighbor_distances_args(call);
    return output_measures(call, O3L_RESULT(neighbor_distances, out), &PAIRS(args));
}

const o3l_op neighbor_distances_op = {
    .signature = "open3dlike::neighbor_distances(Tensor points, Tensor queries, Tensor "
                 "indices, " PAIR_OPTIONS " -> Tensor",
    .contract = PAIR_CONTRACT "-> out: T[...E]\n"
                              "gradient points, queries: distances_grad(gradient=grad(out))\n",
    .doc = "Measure the pairs that a search has found.\n" PAIR_DOC
           "@return out The distances, and 0 where there is no pair.\n" EXAMPLE_START
           ">>> ops._internal.neighbor_distances(*pair)\n"
           "array([5.])\n",
    .run = neighbor_distances,
    .names = neighbor_distances_names,
    .choices = {pair_metric_choices},
};

O3L_NAMES(distances_grad,
          (points, queries, indices, gradient, splits, metric, items, radii, normalize_distances),
          (points_gradient, queries_gradient));

static int distances_grad(o3l_call *call)
{
    struct distances_grad_args args = distances_grad_args(call);
    return output_sums(call, O3L_RESULT(distances_grad, points_gradient),
                       O3L_RESULT(distances_grad, queries_gradient), &PAIRS(args),
                       args.gradient->array);
}

const o3l_op distances_grad_op = {
    .signature = "open3dlike::distances_grad(Tensor points, Tensor queries, Tensor indices, "
                 "Tensor gradient, " PAIR_OPTIONS GRADIENT_RESULTS,
    .contract = PAIR_CONTRACT GRADIENT_CONTRACT
    "gradient gradient: distances_tangent(" GRADIENTS_AS_TANGENTS ")\n"
    "gradient points, queries: distances_grad_tangent(" GRADIENTS_AS_TANGENTS ")\n",
    .doc = "The gradients of a search's distances for both clouds. They are 0 at a distance of "
           "0.\n" PAIR_DOC GRADIENT_DOC EXAMPLE_START
           ">>> ops._internal.distances_grad(*pair, [10.0]).points_gradient\n"
           "array([[6., 8.]])\n",
    .run = distances_grad,
    .names = distances_grad_names,
    .choices = {pair_metric_choices},
};

O3L_NAMES(distances_tangent,
          (points, queries, indices, points_tangent, queries_tangent, splits, metric, items, radii,
           normalize_distances),
          (out));

static int distances_tangent(o3l_call *call)
{
    struct distances_tangent_args args = distances_tangent_args(call);
    struct pairs pairs = PAIRS(args);
    add_direction(&pairs, args.points_tangent, args.queries_tangent);
    return output_measures(call, O3L_RESULT(distances_tangent, out), &pairs);
}

const o3l_op distances_tangent_op = {
    .signature = "open3dlike::distances_tangent(Tensor points, Tensor queries, Tensor indices, "
                 "Tensor points_tangent, Tensor queries_tangent, " PAIR_OPTIONS " -> Tensor",
    .contract = PAIR_CONTRACT TANGENT_CONTRACT
    "-> out: T[...E]\n"
    "gradient points_tangent, queries_tangent: distances_grad(gradient=grad(out))\n"
    "gradient points, queries: distances_grad_tangent(gradient=grad(out))\n",
    .doc = "The derivative of a search's distances along a direction.\n" PAIR_DOC DIRECTION_DOC(
        "tangent") "@return out One for each pair.\n" EXAMPLE_START
                   ">>> ops._internal.distances_tangent(*pair, [[5.0, 0]], [[0.0, 0]])\n"
                   "array([3.])\n",
    .run = distances_tangent,
    .names = distances_tangent_names,
    .choices = {pair_metric_choices},
};

O3L_NAMES(distances_grad_tangent,
          (points, queries, indices, gradient, points_tangent, queries_tangent, splits, metric,
           items, radii, normalize_distances),
          (points_gradient, queries_gradient));

static int distances_grad_tangent(o3l_call *call)
{
    struct distances_grad_tangent_args args = distances_grad_tangent_args(call);
    struct pairs pairs = PAIRS(args);
    add_direction(&pairs, args.points_tangent, args.queries_tangent);
    return output_sums(call, O3L_RESULT(distances_grad_tangent, points_gradient),
                       O3L_RESULT(distances_grad_tangent, queries_gradient), &pairs,
                       args.gradient->array);
}

const o3l_op distances_grad_tangent_op = {
    .signature =
        "open3dlike::distances_grad_tangent(Tensor points, Tensor queries, Tensor indices, "
        "Tensor gradient, Tensor points_tangent, Tensor queries_tangent, " PAIR_OPTIONS
            GRADIENT_RESULTS,
    .contract = PAIR_CONTRACT TANGENT_CONTRACT GRADIENT_CONTRACT
    "gradient points_tangent, queries_tangent: distances_grad_tangent(" GRADIENTS_AS_TANGENTS ")\n"
    "gradient gradient: distances_second_tangent(points_second=grad(points_gradient), "
    "queries_second=grad(queries_gradient))\n",
    .doc =
        "The derivative of `distances_grad` along a direction.\n" PAIR_DOC DIRECTION_DOC("tangent")
            GRADIENT_DOC EXAMPLE_START
    ">>> turn = [[4.0, -3]], [[0.0, 0]]\n"
    ">>> ops._internal.distances_grad_tangent(*pair, [5.0], *turn).points_gradient\n"
    "array([[ 4., -3.]])\n",
    .run = distances_grad_tangent,
    .names = distances_grad_tangent_names,
    .choices = {pair_metric_choices},
};

O3L_NAMES(distances_second_tangent,
          (points, queries, indices, points_tangent, queries_tangent, points_second, queries_second,
           splits, metric, items, radii, normalize_distances),
          (out));

static int distances_second_tangent(o3l_call *call)
{
    struct distances_second_tangent_args args = distances_second_tangent_args(call);
    struct pairs pairs = PAIRS(args);
    add_direction(&pairs, args.points_tangent, args.queries_tangent);
    add_direction(&pairs, args.points_second, args.queries_second);
    return output_measures(call, O3L_RESULT(distances_second_tangent, out), &pairs);
}

const o3l_op distances_second_tangent_op = {
    .signature =
        "open3dlike::distances_second_tangent(Tensor points, Tensor queries, Tensor indices, "
        "Tensor points_tangent, Tensor queries_tangent, Tensor points_second, "
        "Tensor queries_second, " PAIR_OPTIONS " -> Tensor",
    .contract = PAIR_CONTRACT TANGENT_CONTRACT "points_second: T[...P, D]\n"
                                               "queries_second: T[...Q, D]\n"
                                               "-> out: T[...E]\n",
    .doc = "The second derivative of a search's distances along two directions.\n" PAIR_DOC
        DIRECTION_DOC("tangent") DIRECTION_DOC(
            "second") "@return out One for each pair.\n" EXAMPLE_START
                      ">>> turn = [[4.0, -3]], [[0.0, 0]]\n"
                      ">>> ops._internal.distances_second_tangent(*pair, *turn, *turn)\n"
                      "array([5.])\n",
    .run = distances_second_tangent,
    .names = distances_second_tangent_names,
    .choices = {pair_metric_choices},
};

O3L_NAMES(radii_grad, (radii, distances, gradient, splits, metric, normalize_distances), (out));

static int radii_grad(o3l_call *call)
{
    struct radii_grad_args args = radii_grad_args(call);
    const o3l_array *radii = args.radii->array, *distances = args.distances->array;
    const int64_t *splits = copy_row_splits(call, args.splits->array, distances->size);
    o3l_array *out = o3l_output_1d(call, O3L_RESULT(radii_grad, out), radii->dtype, radii->size);
    if (!splits || !out)
        return O3L_FAILED;
    double power = args.metric->choice == PAIR_L2 ? 2 : 1;
    int64_t tally = 0;
    for (int64_t row = 0; row < radii->size; row++) {
        double sum = 0;
        for (int64_t i = splits[row]; args.normalize_distances->integer && i < splits[row + 1]; i++)
            sum += real_at(args.gradient->array, i) * real_at(distances, i);
        set_real_at(out, row, sum == 0 ? 0 : -power * sum / real_at(radii, row));
        if (o3l_poll_after(call, &tally, 1 + splits[row + 1] - splits[row]) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

const o3l_op radii_grad_op = {
    .signature = "open3dlike::radii_grad(Tensor radii, Tensor distances, Tensor gradient, "
                 "Tensor splits, str metric='L2', bool normalize_distances=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "radii: T[Q] setting\n"
                "distances: T[E]\n"
                "gradient: T[E]\n"
                "splits: splits[Q] of E\n"
                "metric: 'L1' | 'L2'\n"
                "-> out: T[Q]\n"
                "internal\n",
    .doc = "The gradient of the radii of `radius_search`.\n"
           "@param radii The radii that it was given.\n"
           "@param distances Its distances.\n"
           "@param gradient Their gradient.\n"
           "@param splits Its row splits.\n"
           "@param metric As it was given.\n"
           "@param normalize_distances As it was given. Without it, the gradient is 0.\n"
           "@return out One for each radius.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.radii_grad([2.0], [0.25], [1.0], [0, 1], 'L2', True)\n"
           "array([-0.25])\n",
    .run = radii_grad,
    .names = radii_grad_names,
    .choices = {pair_metric_choices},
};
