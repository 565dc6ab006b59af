format: snips
task: generate
metric: json
credit: Coucke et al. 2018
licence: CC0
splits:
  pool:
    path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/train/seq.in
    sha256: 04ad1e3f2121d83c6478f9a4b17d2dbdc21d06d6127f73cb7af835ed733f9855
    parallel:
    - path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/train/seq.out
      sha256: fd5f2121d8055827e5d6b3d3bac30f3d7e94e82a5d437751960cbdd9e1b4f6d3
    - path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/train/label
      sha256: bfd7df6cf9dd76c5da5d8b61bc85f90386197bdd3d7510c1d324c051537b962f
    rows: [0, 2000]
  test:
    path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/test/seq.in
    sha256: c1e341173fcea2951a8ca371956a6f81c76de87b9583c62eb87edd6158fa3a7c
    parallel:
    - path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/test/seq.out
      sha256: 58c07c9097d5e1f78889765c2a535a160f6455b90b3142055c8051847afcca47
    - path: monologg/JointBERT/00324f60dda4a491b2913bc3065ae93966caea3f/data/snips/test/label
      sha256: 37a26da3ad079bb41c42c85a3a8f827eb47efec4c5917ce5d08f4b2736e4f830
