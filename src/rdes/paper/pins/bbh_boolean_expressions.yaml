format: bbh
credit: Suzgun et al. 2022
licence: MIT
splits:
  pool:
    path: suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d/bbh/boolean_expressions.json
    sha256: ea6c754ec005e2d3f2d085d349a740f593b5764f32ea4638ffed4cfc0061b12a
    rows: [0, 100]
  test:
    path: suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d/bbh/boolean_expressions.json
    sha256: ea6c754ec005e2d3f2d085d349a740f593b5764f32ea4638ffed4cfc0061b12a
    rows: [100, 250]
