format: tsv
credit: Casanueva et al. 2020, in the splits of Lu et al. 2024 (arXiv 2406.07001)
licence: CC BY 4.0
splits:
  pool:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/banking/train.tsv
    sha256: de5d9390b53c375f63740a0a47ca007ff168a7278de5c2d33adbaf2935cfa806
  test:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/banking/test.tsv
    sha256: 83fed8dc28f967dbd6a118e15b68dee8fc7c29eb43ad8179b86e30b62fadeb5a
  challenge:
    path: Chuge0335/PC-CoT/21023cf782a7a55e7230a0d6beecd8d59c8d7a3b/datasets/banking/test_hardcase.tsv
    sha256: e47f0f17e6d18abfcaa220b5a1d09287ff5533fe161d4bd854ab10b0c7017e99
