format: tsv
credit: Liu et al. 2019, in the splits of Lu et al. 2024 (arXiv 2406.07001)
licence: CC BY 4.0
splits:
  pool:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/hwu64/train.tsv
    sha256: ebc3df70fcba82a65e8ed841cb77e51756afacc8f601a9e2713c111de2e0a263
  test:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/hwu64/test.tsv
    sha256: 45e22dc4efbdf5a641cd994fcc304f85a1c222e2c65b3cb270c18cc56b2f4640
  challenge:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/hwu64/test_hardcase.tsv
    sha256: 3c5c3cde6d7dee766915958abd03539d80ebd7c8ac7aa9589225b6463f93c314
