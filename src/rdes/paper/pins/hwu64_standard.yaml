format: lines
credit: Liu et al. 2019, split by Zhang et al. 2021
licence: CC BY 4.0
splits:
  pool:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/train_5/seq.in
    sha256: d85338c0020f11922d52c478000595b424ce0752465abc9e6b8d4231bad4807a
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/train_5/label
      sha256: f5806f5225c3d84e2cff3ff1209d5865b36230d7b47d63b2bc10cc8a01c48155
  test:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/test/seq.in
    sha256: c0129df86114872dd58ac48448fd5559ed6679895b1938f469cf360f7c85ba79
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/test/label
      sha256: aec9b5c05528709ec48202dddd7ee1789536a5562866d91feef102d5d9476815
  extra:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/train/seq.in
    sha256: 6f37991e7920711e3c5024f5f5ac535882b9da1df84e837d889c5a53ef91cd4f
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/HWU64/train/label
      sha256: 90e21d2f25cba02dd332b6cdb7d09d4fe178680b91a4469adf1790f753f7df2c
