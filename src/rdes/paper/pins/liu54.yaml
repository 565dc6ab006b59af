format: tsv
credit: Liu et al. 2019, in the splits of Lu et al. 2024 (arXiv 2406.07001)
licence: CC BY 4.0
splits:
  pool:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/liu54/train.tsv
    sha256: 8656a48cefdd42a16a2e184dab8a08dd97588873abdd3d2334509a6fb28c3ec1
  test:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/liu54/test.tsv
    sha256: 88cccf128853c6e75499c6ca5c61b3e6a06913290c128e5428c938470b219a54
  challenge:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/liu54/test_hardcase.tsv
    sha256: 895271dc6decf380e23669b018de283fc42aadb6e931f884e394bd6f16c71cbd
