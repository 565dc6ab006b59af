format: fasttext
credit: Socher et al. 2013
labels: {"1": very negative, "2": negative, "3": neutral, "4": positive, "5": very positive}
splits:
  pool:
    path: prrao87/fine-grained-sentiment/a4401669eecbe9dda494faf36afe1e6a0b065a38/data/sst/sst_train.txt
    sha256: 1e30d2895f7b1569f9faa42a5e7b0da03dab41439cff08c65b6eb11c8f9ba707
  test:
    path: prrao87/fine-grained-sentiment/a4401669eecbe9dda494faf36afe1e6a0b065a38/data/sst/sst_test.txt
    sha256: ae78588874d7653eb416992014ccc9ead5d3540e3f83158186202c9a5bf9461b
