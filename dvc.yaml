# DVC does not follow imports, so each stage lists its data, and then the code that it imports, by folder. A stage that
# runs again asks the LLM nothing that is in the reply cache.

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
    deps: [
      tasks,
      src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
      src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper,
      src/rdes/evaluation, src/rdes/integrations/mlflow_tracking.py,
      src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
      src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
      src/rdes/startup.py, src/rdes/validation.py,
    ]
    outs:
      - data/checked.json

  ingest:
    foreach: ${datasets}
    do:
      cmd: python -m tasks.ingest ${key}
      params:
        - datasets.${key}
      deps: [
        "${item.source}",
        tasks/ingest.py, tasks/common, tasks/__init__.py,
        src/rdes/io, src/rdes/kinds, src/rdes/llm, src/rdes/paper, src/rdes/prompts,
        src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
        src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/settings.py,
        src/rdes/startup.py, src/rdes/validation.py,
      ]
      outs:
        - data/splits/${key}

  features:
    foreach: ${datasets}
    do:
      cmd: python -m tasks.features ${key}
      params:
        - features
      deps: [
        data/checked.json, "data/splits/${key}/pool.parquet", "data/splits/${key}/settings.json",
        "data/splits/${key}/only_methods.json",
        tasks/features.py, tasks/common, tasks/__init__.py,
        src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
        src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper,
        src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
        src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
        src/rdes/startup.py, src/rdes/validation.py,
      ]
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
    deps: [
      "data/splits/${item.dataset}/settings.json", "data/splits/${item.dataset}/most_calls.json",
      "data/splits/${item.dataset}/only_methods.json", "data/features/${item.dataset}",
      tasks/train.py, tasks/common, tasks/__init__.py,
      src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
      src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper,
      src/rdes/integrations/mlflow_tracking.py,
      src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
      src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
      src/rdes/startup.py, src/rdes/validation.py,
    ]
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
    deps: [
      "data/splits/${item.dataset}", "data/features/${item.dataset}", "models/${item.dataset}/${item.llm}",
      tasks/evaluate.py, tasks/common, tasks/__init__.py,
      src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
      src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper,
      src/rdes/evaluation, src/rdes/integrations/mlflow_tracking.py,
      src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
      src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
      src/rdes/startup.py, src/rdes/validation.py,
    ]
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
      deps: [
        data/checked.json, data/splits,
        tasks/study.py, tasks/features.py, tasks/train.py, tasks/evaluate.py, tasks/common, tasks/__init__.py,
        src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
        src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper, src/rdes/evaluation,
        src/rdes/integrations/mlflow_tracking.py,
        src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
        src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
        src/rdes/startup.py, src/rdes/validation.py,
      ]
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
    deps: [
      data/splits, models, data/runs,
      tasks/report.py, tasks/links.py, tasks/common, tasks/__init__.py,
      src/rdes/classify, src/rdes/estimators, src/rdes/generate, src/rdes/io, src/rdes/kinds, src/rdes/llm,
      src/rdes/multilabel, src/rdes/prompts, src/rdes/retrieval, src/rdes/rl, src/rdes/selectors, src/rdes/paper,
      src/rdes/evaluation, src/rdes/report, src/rdes/integrations/mlflow_tracking.py,
      src/rdes/__init__.py, src/rdes/batching.py, src/rdes/boilerplate.py, src/rdes/duplicates.py, src/rdes/errors.py,
      src/rdes/examples.py, src/rdes/hardware.py, src/rdes/limits.py, src/rdes/progress.py, src/rdes/settings.py,
      src/rdes/startup.py, src/rdes/validation.py,
    ]
    outs:
      - reports/results.csv: {cache: false}
      - reports/curves.csv: {cache: false}
      - reports/tables.tex: {cache: false}
      - reports/figures: {cache: false}
      - reports/verdict.txt: {cache: false}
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
