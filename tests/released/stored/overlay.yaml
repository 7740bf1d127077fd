format_version: 1
version: 2.1
ops:
  reduce_subarrays_sum:
    name: row_sums
    aliases: [totals]
    legacy_names: [reduce_subarrays_sum]
    arguments:
      values: {name: terms, legacy_names: [values], doc: What to add up.}
    history:
      - {version: 2.0, changed: [values], note: It has a new name.}
  knn_search:
    name: nearest
    order: [queries, points]
    arguments:
      k: {default: 1}
    results:
      neighbors_index: {name: found}
    example: |
      >>> nearest([[0, 0, 0]], [[1, 0, 0]]).found
      array([0], dtype=int32)
  nms:
    deprecated: {version: 3, message: Use box_nms.}
  roi_pool: {visibility: hidden}
  three_nn: {visibility: skipped}
