format: csv
out_of_scope: NO_NODES_DETECTED
credit: Arora et al. 2020 (HINT3)
licence: ODbL
splits:
  pool:
    path: hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7/dataset/v1/train/sofmattress_train.csv
    sha256: 0addf4dc4b9df1e71509da5318d5a9f6e9a5d6eb98b9584d55cab3da7badf4b1
  test:
    path: hellohaptik/HINT3/99965c892ea9a6801a87083d3861b0b04c91a4e7/dataset/v1/test/sofmattress_test.csv
    sha256: 8d36c0e5d49225f07b8cf5ee582e0a083479af97cbd612e104099176a9648043
