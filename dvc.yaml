# DVC does not follow imports, so every stage depends on the two folders of code. After an edit there, the stages run
# again, and the reply cache answers whatever the LLM was asked before.

stages:
  check:
    cmd: python -m tasks.check
    params:
      - datasets
      - llms
      - features
      - train
      - evaluate
      - studies
    deps:
      - tasks
      - src/rdes
    outs:
      - data/checked.json

  ingest:
    foreach: ${datasets}
    do:
      cmd: python -m tasks.ingest ${key}
      params:
        - datasets.${key}
      deps:
        - ${item.source}
        - tasks
        - src/rdes
      outs:
        - data/splits/${key}

  features:
    foreach: ${datasets}
    do:
      cmd: python -m tasks.features ${key}
      params:
        - features
      deps:
        - data/checked.json
        - data/splits/${key}/pool.parquet
        - data/splits/${key}/wording.json
        - tasks
        - src/rdes
      outs:
        - data/features/${key}

  train:
    matrix:
      dataset: ${datasets}
      llm: ${llms}
    cmd: python -m tasks.train ${item.dataset} ${item.llm}
    params:
      - llms.${item.llm}
      - features
      - train
    deps:
      - data/splits/${item.dataset}/wording.json
      - data/splits/${item.dataset}/most_calls.json
      - data/features/${item.dataset}
      - tasks
      - src/rdes
    outs:
      - models/${item.dataset}/${item.llm}

  evaluate:
    matrix:
      dataset: ${datasets}
      llm: ${llms}
    cmd: python -m tasks.evaluate ${item.dataset} ${item.llm}
    params:
      - llms.${item.llm}
      - features
      - train.max_text_tokens
      - evaluate
    deps:
      - data/splits/${item.dataset}
      - data/features/${item.dataset}
      - models/${item.dataset}/${item.llm}
      - tasks
      - src/rdes
    outs:
      - data/runs/${item.dataset}/${item.llm}

  study:
    foreach: ${studies}
    do:
      cmd: python -m tasks.study ${key}
      params:
        - studies.${key}
        - datasets
        - llms
        - features
        - train
        - evaluate
      deps:
        - data/checked.json
        - data/splits
        - tasks
        - src/rdes
      outs:
        - data/runs/study.${key}

  report:
    cmd: python -m tasks.report
    params:
      - datasets
      - llms
      - studies
      - features.k
      - features.seed
      - evaluate.splits
    deps:
      - data/splits
      - models
      - data/runs
      - tasks
      - src/rdes
    outs:
      - reports/results.csv: {cache: false}
      - reports/curves.csv: {cache: false}
      - reports/tables.tex: {cache: false}
      - reports/figures: {cache: false}
      - reports/report.md: {cache: false}
      - reports/report.html: {cache: false}
    metrics:
      - reports/metrics.json: {cache: false}

plots:
  - Accuracy:
      template: tasks/results.vl.json
      x: accuracy
      y: {reports/results.csv: method}
  - Reward:
      template: tasks/curves.vl.json
      x: episode
      y: {reports/curves.csv: reward}
  - Diversity:
      template: tasks/curves.vl.json
      x: episode
      y: {reports/curves.csv: diversity}
