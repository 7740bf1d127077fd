#include "iou.h"

#define IOU_DOC                                                                                    \
    "The IoU is the shared part over the union. It is exactly 0 for boxes that are apart, and "    \
    "for a box with a size of 0 or less.\n"                                                        \
    "@param boxes_a A box in each row.\n"                                                          \
    "@param boxes_b The boxes to compare them with.\n"

O3L_NAMES(box_iou, (boxes_a, boxes_b, mode, aligned), (out));
O3L_NAMES(box_iou_grad, (boxes_a, boxes_b, out_gradient, mode), (boxes_a, boxes_b));
O3L_NAMES(open3d_iou, (boxes_a, boxes_b), (out));
O3L_CHOICES(iou_mode, IOU_3D, IOU_BEV);

static int compare(o3l_call *call, struct iou iou, bool aligned, int32_t result)
{
    int64_t shape[] = {iou.a->shape[0], iou.b->shape[0]};
    if (!(iou.out = o3l_output(call, result, iou.a->dtype, aligned ? 1 : 2, shape)))
        return O3L_FAILED;
    return iou.out->size ? PICK_F64_VARIANT(fill_iou, call)(call, &iou) : O3L_OK;
}

static int check_aligned(o3l_call *call, const struct iou *iou)
{
    long long a = iou->a->shape[0], b = iou->b->shape[0];
    if (a == b)
        return O3L_OK;
    return o3l_fail(call, O3L_BAD_VALUE,
                    "boxes_b: invalid shape (%lld, 7): aligned needs the %lld rows of boxes_a", b,
                    a);
}

static int box_iou(o3l_call *call)
{
    struct box_iou_args args = box_iou_args(call);
    struct iou iou = {.a = args.boxes_a->array,
                      .b = args.boxes_b->array,
                      .layout = args.mode->choice == IOU_BEV ? DETECTOR_FLAT : DETECTOR};
    bool aligned = args.aligned->integer;
    if (aligned && check_aligned(call, &iou) != O3L_OK)
        return O3L_FAILED;
    return compare(call, iou, aligned, O3L_RESULT(box_iou, out));
}

const o3l_op box_iou_op = {
    .signature = "open3dlike::box_iou(Tensor boxes_a, Tensor boxes_b, str mode='3d', "
                 "bool aligned=False) -> Tensor",
    .contract = "T: f32 | f64\n"
                "boxes_a: T[N, 7] finite\n"
                "boxes_b: T[M, 7] finite\n"
                "mode: '3d' | 'bev'\n"
                "-> out: T[N] if aligned else [N, M]\n"
                "gradient boxes_a, boxes_b: box_iou_grad(out_gradient=grad(out))\n",
    .doc = "Measure the intersection over union of turned boxes.\n"
           "\n" DETECTOR_DOC "\n"
           "\n" IOU_DOC
           "@param mode Compare volumes, or areas seen from above. 'bev' ignores z and height.\n"
           "@param aligned Compare each box only with the one in the same row of `boxes_b`.\n"
           "@return out The IoU of each pair, from 0 to 1.\n"
           "@see box_nms, fit_boxes, points_in_boxes\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> car = [0, 0, 0, 3, 2, 1, 0]\n"
           ">>> ops.box_iou([car], [car, [1, 0, 0, 3, 2, 1, 0], [0, 0, 5, 3, 2, 1, 0]])\n"
           "array([[1. , 0.5, 0. ]])\n",
    .run = box_iou,
    .names = box_iou_names,
    .choices = {iou_mode_choices},
};

static int box_iou_grad(o3l_call *call)
{
    struct box_iou_grad_args args = box_iou_grad_args(call);
    o3l_array gradient = *args.out_gradient->array;
    struct iou iou = {args.boxes_a->array, args.boxes_b->array,
                      args.mode->choice == IOU_BEV ? DETECTOR_FLAT : DETECTOR, &gradient};
    if (gradient.rank == 1 && check_aligned(call, &iou) != O3L_OK)
        return O3L_FAILED;
    o3l_dtype dtype = gradient.dtype;
    o3l_array *of_a = o3l_output(call, O3L_RESULT(box_iou_grad, boxes_a), dtype, 2, iou.a->shape);
    o3l_array *of_b = o3l_output(call, O3L_RESULT(box_iou_grad, boxes_b), dtype, 2, iou.b->shape);
    if (!of_a || !of_b)
        return O3L_FAILED;
    if (gradient.size)
        return PICK_F64_VARIANT(fill_iou_gradients, call)(call, &iou, of_a, of_b);
    o3l_array *unpaired = of_a->size ? of_a : of_b;
    return o3l_zero(call, unpaired->data, unpaired->size * o3l_item_bytes(dtype));
}

const o3l_op box_iou_grad_op = {
    .signature = "open3dlike::box_iou_grad(Tensor boxes_a, Tensor boxes_b, Tensor out_gradient, "
                 "str mode='3d') -> (Tensor boxes_a, Tensor boxes_b)",
    .contract = "T: f32 | f64\n"
                "boxes_a: T[N, 7] finite\n"
                "boxes_b: T[M, 7] finite\n"
                "out_gradient: T[N, M] | [N]\n"
                "mode: '3d' | 'bev'\n"
                "-> boxes_a: T[N, 7]\n"
                "-> boxes_b: T[M, 7]\n"
                "internal\n",
    .doc = "The gradients of box_iou with respect to both sets of boxes.\n"
           "\n"
           "Boxes that are apart give none. Where two faces coincide, the gradient is the mean of "
           "those to either side.\n"
           "@param boxes_a As they were given to the op.\n"
           "@param boxes_b As they were given to the op.\n"
           "@param out_gradient The gradient of its result, which has one axis if it was aligned.\n"
           "@param mode As it was given to the op.\n"
           "@return boxes_a The gradient of each column of those boxes.\n"
           "@return boxes_b The same for these.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> a, b = [[0, 0, 0, 3, 2, 1, 0]], [[1, 0, 0, 3, 2, 1, 0]]\n"
           ">>> ops._internal.box_iou_grad(a, b, [[1.0]]).boxes_b[0, :3]\n"
           "array([-0.375,  0.   ,  0.   ])\n",
    .run = box_iou_grad,
    .names = box_iou_grad_names,
    .choices = {iou_mode_choices},
};

static int open3d_iou(o3l_call *call, enum layout layout)
{
    struct open3d_iou_args args = open3d_iou_args(call);
    struct iou iou = {.a = args.boxes_a->array, .b = args.boxes_b->array, .layout = layout};
    return compare(call, iou, false, O3L_RESULT(open3d_iou, out));
}

static int iou_bev_cpu(o3l_call *call)
{
    return open3d_iou(call, CENTRE);
}

const o3l_op iou_bev_cpu_op = {
    .signature = "open3dlike::iou_bev_cpu(Tensor boxes_a, Tensor boxes_b) -> Tensor",
    .contract = "T: f32 | f64\n"
                "boxes_a: T[N, 5] finite\n"
                "boxes_b: T[M, 5] finite\n"
                "-> out: T[N, M]\n"
                "internal\n",
    .doc = "Measure the intersection over union of turned rectangles.\n"
           "\n"
           "A box is a and b of its centre, its first side, its second side, and an angle t in "
           "radians. The first side lies along (cos t, -sin t).\n"
           "\n" IOU_DOC "@return out The IoU of each pair, from 0 to 1.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.iou_bev_cpu([[0, 0, 3, 2, 0]], [[1, 0, 3, 2, 0]])\n"
           "array([[0.5]])\n",
    .run = iou_bev_cpu,
    .names = open3d_iou_names,
};

static int iou_3d_cpu(o3l_call *call)
{
    return open3d_iou(call, CAMERA);
}

const o3l_op iou_3d_cpu_op = {
    .signature = "open3dlike::iou_3d_cpu(Tensor boxes_a, Tensor boxes_b) -> Tensor",
    .contract = "T: f32 | f64\n"
                "boxes_a: T[N, 7] finite\n"
                "boxes_b: T[M, 7] finite\n"
                "-> out: T[N, M]\n"
                "internal\n",
    .doc = "Measure the intersection over union of turned boxes in camera coordinates.\n"
           "\n"
           "A box is x, y, z, its first side, its height, its second side, and an angle t in "
           "radians. It reaches from y - height to y. In the plane (x, z), the first side lies "
           "along (cos t, -sin t).\n"
           "\n" IOU_DOC "@return out The IoU of each pair, from 0 to 1.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.iou_3d_cpu([[0, 0, 0, 3, 2, 1, 0]], [[0, 0, 0, 3, 1, 1, 0]])\n"
           "array([[0.5]])\n",
    .run = iou_3d_cpu,
    .names = open3d_iou_names,
};
