format: lines
out_of_scope: oos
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
    then:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/oos/test/seq.in
      sha256: 5602a8ce5239fe5f44d121f3b56c7bd42345ca60fa52c1f696b98ced108fc0d2
      label: oos
  extra:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/CLINC150/oos/train/seq.in
    sha256: 8f9d9326a29b2bd25ca30ee32b416177bc689839ae52b478ac0330a339ad75d7
    label: oos
