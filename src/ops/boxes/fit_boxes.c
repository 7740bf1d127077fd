/* The rectangle of least area has a side on an edge of the convex hull, and rotating calipers try
 * all edges in linear time. Its sizes are then measured from the rounded centre and yaw, and
 * rounded up, so that points_in_boxes finds every member. */
#include <float.h>
#include <math.h>
#include <stdatomic.h>

#include "core/nan_policy.h"
#include "core/sort/counting_sort.h"
#include "envelope.h"
#include "sides.h"

enum { LABELS_PER_TASK = 1 << 16, POINTS_PER_TASK = 1 << 13, COLUMNS = 7 };

struct fitting {
    const o3l_array *points;
    const int64_t *labels;
    _Atomic int64_t highest_label;
    int32_t *keys; /* the labels, with box_count for those that are skipped */
    int64_t box_count;
    bool follows_sides;
    struct segments groups;
    o3l_array *boxes;
};

struct extent {
    double low[3], high[3];
};

static int find_highest_label(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct fitting *fitting = context;
    int64_t highest = -1, known = fitting->highest_label;
    for (int64_t i = begin; i < end; i++)
        highest = larger(highest, fitting->labels[i]);
    while (highest > known &&
           !atomic_compare_exchange_weak(&fitting->highest_label, &known, highest))
        continue;
    return O3L_OK;
}

static int make_keys(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct fitting *fitting = context;
    uint64_t count = (uint64_t)fitting->box_count;
    for (int64_t i = begin; i < end; i++) {
        uint64_t label = (uint64_t)fitting->labels[i];
        fitting->keys[i] = (int32_t)(label < count ? label : count);
    }
    return O3L_OK;
}

/* Copies a group's finite points to the hull's columns. */
static struct extent gather(const o3l_array *points, const int32_t *members, int64_t count,
                            struct hull *hull)
{
    enum { AHEAD = 16 };
    struct extent extent = {{INFINITY, INFINITY, INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
    int64_t kept = 0, row_bytes = 3 * o3l_item_bytes(points->dtype);
    for (int64_t i = 0; i < count; i++) {
        __builtin_prefetch((char *)points->data +
                           members[smaller(i + AHEAD, count - 1)] * row_bytes);
        double point[3];
        for (int axis = 0; axis < 3; axis++)
            point[axis] = real_at(points, 3 * (int64_t)members[i] + axis);
        if (point[0] * 0 + point[1] * 0 + point[2] * 0 != 0)
            continue;
        for (int axis = 0; axis < 3; axis++) {
            extent.low[axis] = lesser(extent.low[axis], point[axis]);
            extent.high[axis] = greater(extent.high[axis], point[axis]);
        }
        hull->x[kept] = point[0];
        hull->y[kept++] = point[1];
    }
    hull->count = kept;
    memset(hull->x + kept, 0, HULL_PADDING * sizeof(double));
    memset(hull->y + kept, 0, HULL_PADDING * sizeof(double));
    return extent;
}

static struct point2 point_with(const struct hull *hull, const double *column, double value)
{
    int64_t i = 0;
    while (column[i] != value)
        i++;
    return (struct point2){hull->x[i], hull->y[i]};
}

static double along(struct point2 from, struct point2 to, struct point2 direction)
{
    return (to.x - from.x) * direction.x + (to.y - from.y) * direction.y;
}

/* The vertex that is furthest in a direction. */
static int64_t extreme_vertex(const struct hull *hull, struct point2 direction)
{
    int64_t best = 0;
    for (int64_t i = 1; i < hull->vertex_count; i++)
        best = along(hull->vertices[best], hull->vertices[i], direction) > 0 ? i : best;
    return best;
}

/* The same, from the answer for a direction a little further clockwise. */
static int64_t advance(const struct hull *hull, int64_t vertex, struct point2 direction)
{
    for (int64_t steps = 0; steps < hull->vertex_count; steps++) {
        int64_t next = vertex + 1 < hull->vertex_count ? vertex + 1 : 0;
        if (!(along(hull->vertices[vertex], hull->vertices[next], direction) > 0))
            break;
        vertex = next;
    }
    return vertex;
}

/* Sets the centre, the length and the direction of the longer side. `scale` keeps the areas in
 * range. */
static void rotate_calipers(const struct hull *hull, double scale, struct box *box)
{
    const struct point2 *vertices = hull->vertices;
    int64_t front = 0, top = 0, back = 0;
    double least_area = INFINITY;
    for (int64_t i = 0; i < hull->vertex_count; i++) {
        struct point2 from = vertices[i], to = vertices[i + 1 < hull->vertex_count ? i + 1 : 0];
        double dx = (to.x - from.x) / scale, dy = (to.y - from.y) / scale;
        double edge = sqrt(dx * dx + dy * dy);
        struct point2 forward = {dx / edge, dy / edge}, up = {-forward.y, forward.x};
        struct point2 backward = {-forward.x, -forward.y};
        front = i ? advance(hull, front, forward) : extreme_vertex(hull, forward);
        top = i ? advance(hull, top, up) : extreme_vertex(hull, up);
        back = i ? advance(hull, back, backward) : extreme_vertex(hull, backward);
        double start = along(from, vertices[back], forward);
        double length = along(from, vertices[front], forward) - start;
        double width = along(from, vertices[top], up), area = length / scale * (width / scale);
        if (!(area < least_area))
            continue;
        least_area = area;
        box->x = from.x + ((start + length / 2) * forward.x + width / 2 * up.x);
        box->y = from.y + ((start + length / 2) * forward.y + width / 2 * up.y);
        box->half_length = greater(length, width) / 2;
        bool is_forward = length == width ? fabs(forward.x) >= fabs(up.x) : length > width;
        box->cos = is_forward ? forward.x : up.x;
        box->sin = is_forward ? forward.y : up.y;
    }
}

/* Rows at even steps, before the hull overwrites them. */
static int take_sample(const struct hull *hull, struct point2 *sample)
{
    int count = (int)smaller(hull->count, MOST_SIDE_POINTS);
    for (int64_t i = 0; i < count; i++) {
        int64_t row = count < hull->count ? i * hull->count / MOST_SIDE_POINTS : i;
        sample[i] = (struct point2){hull->x[row], hull->y[row]};
    }
    return count;
}

/* Sets the centre and the direction of the longer side, of the rectangle along a direction. */
static void enclose_along(const struct hull *hull, struct point2 direction, struct box *box)
{
    double norm = sqrt(direction.x * direction.x + direction.y * direction.y), sizes[2];
    struct point2 from = {box->x, box->y}, forward = {direction.x / norm, direction.y / norm};
    const struct point2 axes[] = {forward, {-forward.y, forward.x}};
    for (int i = 0; i < 2; i++) {
        struct point2 back = {-axes[i].x, -axes[i].y};
        double high = along(from, hull->vertices[extreme_vertex(hull, axes[i])], axes[i]);
        double low = along(from, hull->vertices[extreme_vertex(hull, back)], axes[i]);
        box->x += (low + high) / 2 * axes[i].x;
        box->y += (low + high) / 2 * axes[i].y;
        sizes[i] = high - low;
    }
    box->cos = axes[sizes[1] > sizes[0]].x;
    box->sin = axes[sizes[1] > sizes[0]].y;
}

static int turn_to_sides(o3l_call *call, const struct hull *hull, const struct point2 *sample,
                         int sample_count, struct box *box)
{
    struct sides sides = {
        hull, sample, sample_count, {box->x, box->y}, {box->cos, box->sin}, 2 * box->half_length};
    if (PICK_F32_VARIANT(follow_sides, call)(call, &sides) != O3L_OK)
        return O3L_FAILED;
    if (sides.direction.x != box->cos || sides.direction.y != box->sin)
        enclose_along(hull, sides.direction, box);
    return O3L_OK;
}

static double rounded(o3l_dtype dtype, double value)
{
    volatile float narrow = (float)value; /* GCC 12 drops a vectorised round trip through float. */
    return dtype == O3L_F32 ? narrow : value;
}

/* The least size of the dtype whose half reaches so far. It is not 0, which would be empty. */
static double size_reaching(o3l_dtype dtype, double reach)
{
    if (dtype == O3L_F64)
        return 2 * greater(reach, DBL_MIN);
    float half = (float)greater(reach, FLT_MIN);
    return 2 * (half < reach ? nextafterf(half, INFINITY) : half);
}

/* In [-pi/2, pi/2), also once it is rounded. */
static double yaw_of(o3l_dtype dtype, const struct box *box)
{
    const double right_angle = 1.5707963267948966, below_in_f32 = 1.5707962512969971;
    double yaw = box->sin == 0 ? 0 : atan(box->sin / box->cos);
    yaw = yaw < right_angle ? yaw : -right_angle;
    return dtype == O3L_F32 ? (float)greater(lesser(yaw, below_in_f32), -below_in_f32) : yaw;
}

static void write_box(o3l_array *boxes, int64_t row, const struct hull *hull,
                      const struct extent *extent, const struct box *box)
{
    o3l_dtype dtype = boxes->dtype;
    double center[] = {rounded(dtype, box->x), rounded(dtype, box->y),
                       rounded(dtype, extent->low[2] / 2 + extent->high[2] / 2)};
    double yaw = yaw_of(dtype, box), reach[3];
    for (int axis = 0; axis < 3; axis++)
        reach[axis] = greater(extent->high[axis] - center[axis], center[axis] - extent->low[axis]);
    if (yaw != 0) {
        struct point2 middle = {center[0], center[1]}, forward = {cos(yaw), sin(yaw)};
        struct point2 left = {-forward.y, forward.x};
        reach[0] = reach[1] = 0;
        for (int64_t i = 0; i < hull->vertex_count; i++) {
            reach[0] = greater(reach[0], fabs(along(middle, hull->vertices[i], forward)));
            reach[1] = greater(reach[1], fabs(along(middle, hull->vertices[i], left)));
        }
        /* For the hull's tolerance, and for turning a point in the dtype. */
        double slack = 4 * hull->tolerance +
                       3 * (dtype == O3L_F32 ? FLT_EPSILON : DBL_EPSILON) * (reach[0] + reach[1]);
        reach[0] += slack;
        reach[1] += slack;
    }
    double values[COLUMNS] = {center[0],
                              center[1],
                              center[2],
                              size_reaching(dtype, greater(reach[0], reach[1])),
                              size_reaching(dtype, reach[1]),
                              size_reaching(dtype, reach[2]),
                              yaw};
    for (int column = 0; column < COLUMNS; column++)
        set_real_at(boxes, row * COLUMNS + column, values[column]);
}

static int fit_group(o3l_call *call, const struct fitting *fitting, int64_t label, int64_t *work)
{
    const int64_t *splits = fitting->groups.splits;
    int64_t count = splits[label + 1] - splits[label];
    struct hull hull = {.x = o3l_scratch(call, count + HULL_PADDING, 2 * sizeof(double)),
                        .work = work};
    if (!hull.x)
        return O3L_FAILED;
    hull.y = hull.x + count + HULL_PADDING;
    struct extent extent =
        gather(fitting->points, fitting->groups.members + splits[label], count, &hull);
    if (!hull.count)
        return O3L_OK;
    struct box box = {.x = extent.low[0] / 2 + extent.high[0] / 2,
                      .y = extent.low[1] / 2 + extent.high[1] / 2,
                      .cos = 1};
    int axis = extent.high[1] - extent.low[1] > extent.high[0] - extent.low[0];
    double scale = extent.high[axis] - extent.low[axis];
    if (scale > 0 && scale < DBL_MAX / 4) {
        hull.first = point_with(&hull, axis ? hull.y : hull.x, extent.low[axis]);
        hull.last = point_with(&hull, axis ? hull.y : hull.x, extent.high[axis]);
        hull.tolerance = 32 * DBL_EPSILON * scale;
        struct point2 sample[MOST_SIDE_POINTS];
        int sample_count = fitting->follows_sides ? take_sample(&hull, sample) : 0;
        if (PICK_F64_VARIANT(find_hull, call)(call, &hull) != O3L_OK)
            return O3L_FAILED;
        rotate_calipers(&hull, scale, &box);
        if (sample_count && turn_to_sides(call, &hull, sample, sample_count, &box) != O3L_OK)
            return O3L_FAILED;
    }
    write_box(fitting->boxes, label, &hull, &extent, &box);
    return O3L_OK;
}

static int fit_groups(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct fitting *fitting = context;
    for (int64_t label = begin, work = 0; label < end; label++) {
        if (fitting->groups.splits[label] == fitting->groups.splits[label + 1])
            continue;
        int64_t mark = o3l_mark(call);
        if (fit_group(call, fitting, label, &work) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

O3L_NAMES(fit_boxes, (points, labels, count, criterion, nan_policy), (out));
O3L_CHOICES(criterion, BY_SIDES, BY_AREA);

static int fit_boxes(o3l_call *call)
{
    struct fit_boxes_args args = fit_boxes_args(call);
    struct fitting fitting = {.points = args.points->array,
                              .labels = args.labels->array->data,
                              .highest_label = -1,
                              .follows_sides = args.criterion->choice == BY_SIDES,
                              .box_count = args.count->integer};
    int64_t count = fitting.points->shape[0];
    if (args.count->kind == O3L_KIND_NONE) {
        if (o3l_parallel_for(call, count, LABELS_PER_TASK, find_highest_label, &fitting) != O3L_OK)
            return O3L_FAILED;
        if (fitting.highest_label >= INT32_MAX - 1)
            return o3l_fail(call, O3L_BAD_VALUE, "labels must be below %d, got %lld", INT32_MAX - 1,
                            (long long)fitting.highest_label);
        fitting.box_count = fitting.highest_label + 1;
    }
    int64_t shape[] = {fitting.box_count, COLUMNS};
    o3l_array *boxes = fitting.boxes =
        o3l_output(call, O3L_RESULT(fit_boxes, out), fitting.points->dtype, 2, shape);
    if (!boxes || !(fitting.keys = o3l_scratch(call, count, sizeof *fitting.keys)))
        return O3L_FAILED;
    fitting.groups.count = fitting.box_count + 1;
    if (o3l_zero(call, boxes->data, boxes->size * o3l_item_bytes(boxes->dtype)) != O3L_OK ||
        o3l_parallel_for(call, count, LABELS_PER_TASK, make_keys, &fitting) != O3L_OK ||
        list_members(call, &fitting.groups, fitting.keys, count) != O3L_OK)
        return O3L_FAILED;
    fitting.groups.count = fitting.box_count;
    return for_each_segment(call, &fitting.groups, POINTS_PER_TASK, fit_groups, &fitting);
}

const o3l_op fit_boxes_op = {
    .signature = "open3dlike::fit_boxes(Tensor points, Tensor labels, *, int? count=None, "
                 "str criterion='sides', str nan_policy='raise') -> Tensor",
    .contract = "T: f32 | f64\n"
                "criterion: 'sides' | 'area'\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "count: in [0, 2147483647)\n"
                "labels: i64[N] < count\n"
                "require N < 2147483648\n"
                "-> out: T[*K, 7]\n"
                "bound K <= count\n",
    .doc =
        "Fit an oriented bounding box to the points of each label.\n"
        "\n"
        "Each box is upright, and follows the sides that the scan shows of its "
        "object. " DETECTOR_DOC " The length is at least "
        "the width, and the yaw is in [-pi/2, pi/2). Sizes are rounded up, and never to 0, so "
        "`points_in_boxes` finds every member, also of a flat group.\n"
        "@param points The points of all objects.\n"
        "@param labels The object of each point, as from `dbscan`. Negative labels are skipped.\n"
        "@param count The number of boxes. None is the highest label plus one.\n"
        "@param criterion With 'sides', an object without straight sides gets the box of least "
        "ground area. With 'area' all do, and a car seen from a corner may get a diagonal "
        "one.\n" NAN_POLICY_DOC
        "@return out A box for each label. Zeros for a label without points.\n"
        "@see dbscan, points_in_boxes, box_iou\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0, 0, 0], [4, 0, 0], [4, 2, 1], [0, 2, 1], [9, 9, 9]]\n"
        ">>> ops.fit_boxes(points, [0, 0, 0, 0, -1])\n"
        "array([[2. , 1. , 0.5, 4. , 2. , 1. , 0. ]])\n",
    .run = fit_boxes,
    .names = fit_boxes_names,
    .choices = {criterion_choices, nan_policy_choices},
};
