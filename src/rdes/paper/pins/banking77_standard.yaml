format: lines
credit: Casanueva et al. 2020, split by Zhang et al. 2021
licence: CC BY 4.0
splits:
  pool:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/train_5/seq.in
    sha256: 09125b6aeb6852b07cf707c690fe23273217243ae259f49e26b0dc3f2f6d502b
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/train_5/label
      sha256: e6be8a04aba7c583474bb20595e36e3fd68845121dac2840e320e6398e2de3d2
  test:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/test/seq.in
    sha256: 0fee79ac6587b8842e7c6a2aeef90f336e91a1b4556524b6a43e4fcfdd9d49d4
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/test/label
      sha256: 70ae5f494bf8ad54d9315333bf8bc69ebb52fd8604bb7a3c0cbd0487d8695c18
  extra:
    path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/train/seq.in
    sha256: 89a1efb29a2a306e9bb7bcfd0d1ce6b52fa68cb8fdd3ba55cf47d9313f234bda
    parallel:
    - path: jianguoz/Few-Shot-Intent-Detection/fa9553312b1dba54b1be0aae2d30b13171f898e5/Datasets/BANKING77/train/label
      sha256: 24a57f715e0e895a5d31aee19975a999ad767b8a0006123df7d36e48c9620fec
