format: lines
credit: Larson et al. 2019, split by Zhang et al. 2021
licence: CC BY 3.0
splits:
  pool:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/train_5/seq.in
    sha256: 6b65a2e54d66c502c366abe03dec1f5b1987336f956b328fecdefcbe0edae3f9
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/train_5/label
      sha256: a954c2aeb575ad5d6f6b1efe07155b26d97c15799c5cc991c83087825ca09967
  test:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/test/seq.in
    sha256: aa1ce72b5dd7e3ac7b60d35dc0e59ce481f80c1714733ba4d792c54d0b2d88d1
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/test/label
      sha256: 23305bdd8312f289c70290db66ae8c51d19b6b8d2cc4130a744c4cc97cda06a6
  extra:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/train/seq.in
    sha256: 637f470c113c1260399ae220937798b56039ec7193c695ef1599fc351493dc9c
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/train/label
      sha256: 6a6dce260a6d1e9fe9381da99c832698478777acf8e3b76175957d2cbbcb30dd
