# An overlay for every_type.c that uses each key. Try it with:
#
#     open3dlike list every_type.c --overlay every_type.yaml
format_version: 1
version: 2.10

ops:
  shrinkage:
    name: threshold
    aliases: [denoise]
    legacy_names: [shrinkage]
    order: [x, mode]
    arguments:
      x: {name: values, legacy_names: [x], doc: What to threshold.}
      lambda: {name: limit, default: 0.5, legacy_names: [lambda]}
      mode: {default: hard}
    results:
      y: {name: kept}
    example: |
      >>> threshold([-3, 0.25, 2]).kept
      array([-3.,  0.,  2.])
    history:
      - {version: 1.2, added: [weights], removed: [scale]}
      - {version: 2.0, changed: [mode], note: It was soft by default.}
      - {version: 2.10, fixed: Negative values lost their sign.}

  zeros:
    doc: Make a blank matrix.
    deprecated: {version: 3, message: Use numpy.zeros.}

  lengths:
    deprecated: {version: 2.9}

  check_cloud: {visibility: hidden}
  echo: {visibility: skipped}
