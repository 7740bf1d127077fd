/* The points in regions of interest, by OpenPCDet's rules. */
#include "core/sort/radix_sort.h"
#include "inside.h"

enum { ENTRIES_PER_TASK = 1 << 14 };

#define ROI_DOC                                                                                    \
    DETECTOR_DOC " In its frame, a point is inside if |z| <= height / 2, |x| < length / 2 + "      \
                 "margin and |y| < width / 2 + margin. A NaN is in no box, and holds no point.\n"  \
                 "@param margin Moves the four sides outward.\n"

static struct scene scene_of(const o3l_array *points, const o3l_array *boxes, double margin)
{
    return (struct scene){.points = points,
                          .boxes = boxes,
                          .layout = DETECTOR,
                          .item_count = points->rank == 3 ? points->shape[0] : 1,
                          .points_per_item = points->shape[points->rank - 2],
                          .boxes_per_item = boxes->shape[boxes->rank - 2],
                          .most = INT64_MAX,
                          .margin = margin,
                          .open_sides = true};
}

O3L_NAMES(points_in_rois, (points, boxes, margin, most), (indices, row_splits));

static int points_in_rois(o3l_call *call)
{
    struct points_in_rois_args args = points_in_rois_args(call);
    struct scene scene = scene_of(args.points->array, args.boxes->array, args.margin->real);
    if (args.most->kind != O3L_KIND_NONE)
        scene.most = args.most->integer;
    o3l_array *splits = o3l_output_1d(call, O3L_RESULT(points_in_rois, row_splits), O3L_I64,
                                      scene.item_count * scene.boxes_per_item + 1);
    if (!splits)
        return O3L_FAILED;
    struct box_rows rows = {splits->data, O3L_RESULT(points_in_rois, indices), NULL};
    return PICK_VARIANT(list_inside, call, scene.points->dtype)(call, &scene, &rows);
}

const o3l_op points_in_rois_op = {
    .signature = "open3dlike::points_in_rois(Tensor points, Tensor boxes, float margin, "
                 "int? most=None) -> (Tensor indices, Tensor row_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[B, N, 3]\n"
                "boxes: T[B, M, 7]\n"
                "margin: finite\n"
                "most: >= 0\n"
                "require B * N < 2147483648 and B < 2147483648\n"
                "-> indices: i64[*E] in [0, N)\n"
                "-> row_splits: i64[B * M + 1]\n"
                "bound E <= B * M * min(most, N)\n"
                "internal\n",
    .doc = "List the points inside each box of a batch, as OpenPCDet does.\n"
           "\n" ROI_DOC "@param points The points of each batch item.\n"
           "@param boxes The boxes of each item.\n"
           "@param most Keep only so many points of a box, those of lowest index.\n"
           "@return indices The points of all boxes, counted within the item, ascending in a box.\n"
           "@return row_splits Box i owns the entries from splits[i] up to splits[i + 1].\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points, boxes = [[[2, 0, 0], [1, 0, 1]]], [[[0, 0, 0, 4, 2, 2, 0]]]\n"
           ">>> ops._internal.points_in_rois(points, boxes, 0).indices\n"
           "array([1])\n",
    .run = points_in_rois,
    .names = points_in_rois_names,
};

O3L_NAMES(first_roi_of_points, (points, boxes, margin), (out));

static int first_roi_of_points(o3l_call *call)
{
    struct first_roi_of_points_args args = first_roi_of_points_args(call);
    struct scene scene = scene_of(args.points->array, args.boxes->array, args.margin->real);
    o3l_array *out =
        o3l_output(call, O3L_RESULT(first_roi_of_points, out), O3L_I32, 2, scene.points->shape);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    return PICK_VARIANT(find_owners, call, scene.points->dtype)(call, &scene, out->data);
}

const o3l_op first_roi_of_points_op = {
    .signature =
        "open3dlike::first_roi_of_points(Tensor points, Tensor boxes, float margin) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[B, N, 3]\n"
                "boxes: T[B, M, 7]\n"
                "margin: finite\n"
                "require B * N < 2147483648 and B < 2147483648 and M < 2147483648\n"
                "-> out: i32[B, N] in [-1, M)\n"
                "internal\n",
    .doc = "Find the first box that holds each point of a batch, as OpenPCDet does.\n"
           "\n" ROI_DOC "@param points The points of each batch item.\n"
           "@param boxes The boxes of each item.\n"
           "@return out The lowest box of its item that holds the point, or -1.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points, boxes = [[[2, 0, 0], [1, 0, 1]]], [[[0, 0, 0, 4, 2, 2, 0]]]\n"
           ">>> ops._internal.first_roi_of_points(points, boxes, 0).tolist()\n"
           "[[-1, 0]]\n",
    .run = first_roi_of_points,
    .names = first_roi_of_points_names,
};

O3L_NAMES(roi_cells, (points, boxes, margin, x_cells, y_cells, z_cells, most),
          (indices, row_splits, cells));

/* A record is a cell above a point, so sorting them groups the points of each cell. */
struct binning {
    struct scene scene;
    struct box_rows rows;
    int64_t sides[3];
    struct records records;
};

static int64_t cell_along(double local, double half_size, int64_t side)
{
    double cell = (local + half_size) / (2 * half_size / (double)side);
    return cell >= (double)side ? side - 1 : cell > 0 ? (int64_t)cell : 0;
}

static int make_records(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct binning *binning = context;
    const struct scene *scene = &binning->scene;
    const int64_t *splits = binning->rows.splits, *indices = binning->rows.indices->data;
    for (int64_t row = o3l_row_of(splits, scene->boxes_per_item, begin); begin < end; row++) {
        struct box box = box_at(scene->boxes, DETECTOR, row);
        for (int64_t stop = smaller(splits[row + 1], end); begin < stop; begin++) {
            int64_t point = indices[begin];
            double dx = real_at(scene->points, 3 * point) - box.x;
            double dy = real_at(scene->points, 3 * point + 1) - box.y;
            double local[] = {dx * box.cos + dy * box.sin, dy * box.cos - dx * box.sin,
                              real_at(scene->points, 3 * point + 2) - box.z};
            double half_sizes[] = {box.half_length, box.half_width, box.above};
            int64_t cell = row;
            for (int axis = 0; axis < 3; axis++)
                cell = cell * binning->sides[axis] +
                       cell_along(local[axis], half_sizes[axis], binning->sides[axis]);
            binning->records.items[begin] = (uint64_t)cell << 32 | (uint64_t)point;
        }
    }
    return O3L_OK;
}

/* Makes a row of the first `most` points of each run of sorted records. */
static int write_cells(o3l_call *call, const struct binning *binning, int64_t most)
{
    int64_t total = binning->records.count, kept = 0, cell_count = 0;
    o3l_array *splits = o3l_output_1d(call, O3L_RESULT(roi_cells, row_splits), O3L_I64, total + 1);
    o3l_array *cells = o3l_output_1d(call, O3L_RESULT(roi_cells, cells), O3L_I64, total);
    if (!splits || !cells)
        return O3L_FAILED;
    int64_t *indices = binning->rows.indices->data, *starts = splits->data, *numbers = cells->data;
    for (int64_t i = 0; i < total; i++) {
        int64_t cell = (int64_t)(binning->records.items[i] >> 32);
        if (!cell_count || cell != numbers[cell_count - 1]) {
            starts[cell_count] = kept;
            numbers[cell_count++] = cell;
        }
        if (kept - starts[cell_count - 1] < most)
            indices[kept++] = (int64_t)(binning->records.items[i] & UINT32_MAX);
        if (o3l_poll_step(call, i) != O3L_OK)
            return O3L_FAILED;
    }
    starts[cell_count] = kept;
    return o3l_shrink(call, binning->rows.indices, kept) ||
           o3l_shrink(call, splits, cell_count + 1) || o3l_shrink(call, cells, cell_count);
}

static int roi_cells(o3l_call *call)
{
    struct roi_cells_args args = roi_cells_args(call);
    struct binning binning = {
        .scene = scene_of(args.points->array, args.boxes->array, args.margin->real),
        .rows = {.indices_result = O3L_RESULT(roi_cells, indices)},
        .sides = {args.x_cells->integer, args.y_cells->integer, args.z_cells->integer}};
    int64_t box_count = binning.scene.boxes_per_item;
    if (!(binning.rows.splits = o3l_scratch(call, box_count + 1, sizeof(int64_t))) ||
        PICK_VARIANT(list_inside, call, args.points->array->dtype)(call, &binning.scene,
                                                                   &binning.rows) != O3L_OK)
        return O3L_FAILED;
    int64_t total = binning.rows.splits[box_count];
    int64_t cell_count = box_count * binning.sides[0] * binning.sides[1] * binning.sides[2];
    binning.records = (struct records){.items = o3l_scratch(call, total, sizeof(uint64_t)),
                                       .spare = o3l_scratch(call, total, sizeof(uint64_t)),
                                       .count = total,
                                       .low = 32,
                                       .high = 64 - __builtin_clz((uint32_t)cell_count | 1)};
    if (!binning.records.items || !binning.records.spare ||
        o3l_parallel_for(call, total, ENTRIES_PER_TASK, make_records, &binning) != O3L_OK ||
        radix_sort(call, &binning.records) != O3L_OK)
        return O3L_FAILED;
    return write_cells(call, &binning, args.most->integer);
}

const o3l_op roi_cells_op = {
    .signature = "open3dlike::roi_cells(Tensor points, Tensor boxes, float margin, int x_cells, "
                 "int y_cells, int z_cells, int most) -> "
                 "(Tensor indices, Tensor row_splits, Tensor cells)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "boxes: T[M, 7]\n"
                "margin: finite\n"
                "x_cells: in [1, 256); y_cells: in [1, 256); z_cells: in [1, 256)\n"
                "most: >= 0\n"
                "require N < 2147483648 and M * x_cells * y_cells * z_cells < 4294967296\n"
                "-> indices: i64[*E] in [0, N)\n"
                "-> cells: i64[*K]\n"
                "-> row_splits: splits[K] of E\n"
                "internal\n",
    .doc = "Cut each box into a grid, and list the points of each occupied cell.\n"
           "\n" ROI_DOC "@param points The points to look among.\n"
           "@param boxes A box in each row.\n"
           "@param x_cells The cells along a box's length.\n"
           "@param y_cells The cells along its width.\n"
           "@param z_cells The cells along its height.\n"
           "@param most Keep only so many points of a cell, those of lowest index.\n"
           "@return indices The points of all occupied cells, ascending in a cell.\n"
           "@return row_splits Cell i owns the entries from splits[i] up to splits[i + 1].\n"
           "@return cells The place of each in a flat array of box, x, y and z; ascending.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points, boxes = [[1, 0, 0], [-1, 0, 0]], [[0, 0, 0, 4, 2, 2, 0]]\n"
           ">>> ops._internal.roi_cells(points, boxes, 0, 4, 1, 1, 9)\n"
           "roi_cells(indices=array([1, 0]), row_splits=array([0, 1, 2]), cells=array([1, 3]))\n",
    .run = roi_cells,
    .names = roi_cells_names,
};
