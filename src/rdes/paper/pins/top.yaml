format: top
task: generate
metric: exact
credit: Chen et al. 2020, in the subset of Agarwal et al. 2022
licence: Apache-2.0
drop_seen: true
splits:
  pool:
    path: google-research-datasets/Hinglish-TOP-Dataset/fdd3998a6573130659bfa1ce4b1ebe698df2bf3a/Dataset/Human Annotated Data/train.tsv
    sha256: 8bcf9a01e467a97195631f1ec9983af27ef9a752b6d8f8537764e81814102360
  test:
    path: google-research-datasets/Hinglish-TOP-Dataset/fdd3998a6573130659bfa1ce4b1ebe698df2bf3a/Dataset/Human Annotated Data/test.tsv
    sha256: 9f7bd4f80b15956143b4188a113981735264944ac825d6231b60cc2444533791
