format: tsv
credit: Larson et al. 2019, in the splits of Lu et al. 2024 (arXiv 2406.07001)
licence: CC BY 3.0
splits:
  pool:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/clinc/train.tsv
    sha256: 7743fb55317a725092b3aad981867e56a4ce6742780589f59d116673fc62f664
  test:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/clinc/test.tsv
    sha256: bba59771a633fee9897b67210b37d39b366440c0c1bd9410f28ac7014817ec57
  challenge:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/clinc/test_hardcase.tsv
    sha256: dbabc3531b31ec8457b6282bf3debd3a3c5c01ff3b0cf5be32bafd16aee937c5
