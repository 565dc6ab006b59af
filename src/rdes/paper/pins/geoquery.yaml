format: text2sql
task: generate
metric: rdes.paper.benchmarks:geoquery_execution
credit: Zelle and Mooney 1996, in the form of Finegan-Dollak et al. 2018
database:
  path: jkkummerfeld/text2sql-data/5050bad2309a93636ea4788d3660c9202bf11e0e/data/geography-db.added-in-2020.sqlite
  sha256: 98955372123cd9a8e761b00c2c67fbf221f1b8699927add538b53154c702dd3c
splits:
  pool:
    path: jkkummerfeld/text2sql-data/5050bad2309a93636ea4788d3660c9202bf11e0e/data/geography.json
    sha256: b20ad8ed357029c9efa49aa64434729f624591850f66b1137cabcc0e45273c1b
    parts: [train, dev]
  test:
    path: jkkummerfeld/text2sql-data/5050bad2309a93636ea4788d3660c9202bf11e0e/data/geography.json
    sha256: b20ad8ed357029c9efa49aa64434729f624591850f66b1137cabcc0e45273c1b
    parts: [test]
