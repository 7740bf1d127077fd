#define BOX_OPS(op)                                                                                \
    op(box_iou) op(box_iou_grad) op(box_nms) op(first_roi_of_points) op(fit_boxes) op(iou_3d_cpu)  \
        op(iou_bev_cpu) op(nms) op(points_in_boxes) op(points_in_rois) op(roi_cells) op(roi_pool)
