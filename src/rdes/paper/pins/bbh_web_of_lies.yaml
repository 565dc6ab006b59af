format: bbh
credit: Suzgun et al. 2022
licence: MIT
splits:
  pool:
    path: suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d/bbh/web_of_lies.json
    sha256: 3e60323f8514a107fdb4edf35f8832a9171c5a09c0eaa47823559de905e8ab8b
    rows: [0, 100]
  test:
    path: suzgunmirac/BIG-Bench-Hard/9ee07bd481feebf959a6b59d61ea57bdcf30964d/bbh/web_of_lies.json
    sha256: 3e60323f8514a107fdb4edf35f8832a9171c5a09c0eaa47823559de905e8ab8b
    rows: [100, 250]
