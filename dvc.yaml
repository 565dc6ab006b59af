# DVC does not follow imports, so each stage lists the modules that it imports, directly or not.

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
      - tasks/__init__.py
      - tasks/check.py
      - tasks/command.py
      - tasks/evaluate.py
      - tasks/features.py
      - tasks/ingest.py
      - tasks/layout.py
      - tasks/models.py
      - tasks/params.py
      - tasks/study.py
      - tasks/train.py
      - src/rdes/__init__.py
      - src/rdes/batching.py
      - src/rdes/data/__init__.py
      - src/rdes/data/benchmarks.py
      - src/rdes/data/cells.py
      - src/rdes/data/delimited.py
      - src/rdes/data/duplicates.py
      - src/rdes/data/examples.py
      - src/rdes/data/headers.py
      - src/rdes/data/ingest.py
      - src/rdes/data/splits.py
      - src/rdes/data/tables.py
      - src/rdes/data/terminal.py
      - src/rdes/data/workbooks.py
      - src/rdes/decision
      - src/rdes/errors.py
      - src/rdes/evaluation/__init__.py
      - src/rdes/evaluation/run.py
      - src/rdes/evaluation/scores.py
      - src/rdes/files.py
      - src/rdes/hardware.py
      - src/rdes/integrations/__init__.py
      - src/rdes/integrations/mlflow_tracking.py
      - src/rdes/limits.py
      - src/rdes/llm
      - src/rdes/model/__init__.py
      - src/rdes/model/estimate.py
      - src/rdes/model/fitting.py
      - src/rdes/model/methods.py
      - src/rdes/model/model.py
      - src/rdes/model/storage.py
      - src/rdes/progress.py
      - src/rdes/prompting
      - src/rdes/retrieval
      - src/rdes/rl
      - src/rdes/selection
      - src/rdes/settings.py
      - src/rdes/validation.py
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
        - tasks/__init__.py
        - tasks/command.py
        - tasks/ingest.py
        - tasks/layout.py
        - tasks/params.py
        - src/rdes/__init__.py
        - src/rdes/batching.py
        - src/rdes/data/__init__.py
        - src/rdes/data/benchmarks.py
        - src/rdes/data/cells.py
        - src/rdes/data/delimited.py
        - src/rdes/data/duplicates.py
        - src/rdes/data/examples.py
        - src/rdes/data/headers.py
        - src/rdes/data/ingest.py
        - src/rdes/data/splits.py
        - src/rdes/data/tables.py
        - src/rdes/data/terminal.py
        - src/rdes/data/workbooks.py
        - src/rdes/errors.py
        - src/rdes/files.py
        - src/rdes/limits.py
        - src/rdes/settings.py
        - src/rdes/validation.py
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
        - tasks/__init__.py
        - tasks/command.py
        - tasks/features.py
        - tasks/layout.py
        - tasks/params.py
        - src/rdes/__init__.py
        - src/rdes/batching.py
        - src/rdes/data/__init__.py
        - src/rdes/data/benchmarks.py
        - src/rdes/data/cells.py
        - src/rdes/data/delimited.py
        - src/rdes/data/duplicates.py
        - src/rdes/data/examples.py
        - src/rdes/data/headers.py
        - src/rdes/data/ingest.py
        - src/rdes/data/splits.py
        - src/rdes/data/tables.py
        - src/rdes/data/terminal.py
        - src/rdes/data/workbooks.py
        - src/rdes/errors.py
        - src/rdes/files.py
        - src/rdes/hardware.py
        - src/rdes/limits.py
        - src/rdes/progress.py
        - src/rdes/retrieval
        - src/rdes/settings.py
        - src/rdes/validation.py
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
      - tasks/__init__.py
      - tasks/command.py
      - tasks/features.py
      - tasks/layout.py
      - tasks/models.py
      - tasks/params.py
      - tasks/train.py
      - src/rdes/__init__.py
      - src/rdes/batching.py
      - src/rdes/data/__init__.py
      - src/rdes/data/benchmarks.py
      - src/rdes/data/cells.py
      - src/rdes/data/delimited.py
      - src/rdes/data/duplicates.py
      - src/rdes/data/examples.py
      - src/rdes/data/headers.py
      - src/rdes/data/ingest.py
      - src/rdes/data/splits.py
      - src/rdes/data/tables.py
      - src/rdes/data/terminal.py
      - src/rdes/data/workbooks.py
      - src/rdes/decision
      - src/rdes/errors.py
      - src/rdes/files.py
      - src/rdes/hardware.py
      - src/rdes/integrations/__init__.py
      - src/rdes/integrations/mlflow_tracking.py
      - src/rdes/limits.py
      - src/rdes/llm
      - src/rdes/model/__init__.py
      - src/rdes/model/estimate.py
      - src/rdes/model/fitting.py
      - src/rdes/model/methods.py
      - src/rdes/model/model.py
      - src/rdes/model/storage.py
      - src/rdes/progress.py
      - src/rdes/prompting
      - src/rdes/retrieval
      - src/rdes/rl
      - src/rdes/selection
      - src/rdes/settings.py
      - src/rdes/validation.py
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
      - tasks/__init__.py
      - tasks/command.py
      - tasks/evaluate.py
      - tasks/features.py
      - tasks/layout.py
      - tasks/models.py
      - tasks/params.py
      - src/rdes/__init__.py
      - src/rdes/batching.py
      - src/rdes/data/__init__.py
      - src/rdes/data/benchmarks.py
      - src/rdes/data/cells.py
      - src/rdes/data/delimited.py
      - src/rdes/data/duplicates.py
      - src/rdes/data/examples.py
      - src/rdes/data/headers.py
      - src/rdes/data/ingest.py
      - src/rdes/data/splits.py
      - src/rdes/data/tables.py
      - src/rdes/data/terminal.py
      - src/rdes/data/workbooks.py
      - src/rdes/decision
      - src/rdes/errors.py
      - src/rdes/evaluation/__init__.py
      - src/rdes/evaluation/run.py
      - src/rdes/evaluation/scores.py
      - src/rdes/files.py
      - src/rdes/hardware.py
      - src/rdes/integrations/__init__.py
      - src/rdes/integrations/mlflow_tracking.py
      - src/rdes/limits.py
      - src/rdes/llm
      - src/rdes/model/__init__.py
      - src/rdes/model/estimate.py
      - src/rdes/model/methods.py
      - src/rdes/model/model.py
      - src/rdes/model/storage.py
      - src/rdes/progress.py
      - src/rdes/prompting
      - src/rdes/retrieval
      - src/rdes/rl
      - src/rdes/selection
      - src/rdes/settings.py
      - src/rdes/validation.py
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
        - tasks/__init__.py
        - tasks/command.py
        - tasks/evaluate.py
        - tasks/features.py
        - tasks/layout.py
        - tasks/models.py
        - tasks/params.py
        - tasks/study.py
        - tasks/train.py
        - src/rdes/__init__.py
        - src/rdes/batching.py
        - src/rdes/data/__init__.py
        - src/rdes/data/benchmarks.py
        - src/rdes/data/cells.py
        - src/rdes/data/delimited.py
        - src/rdes/data/duplicates.py
        - src/rdes/data/examples.py
        - src/rdes/data/headers.py
        - src/rdes/data/ingest.py
        - src/rdes/data/splits.py
        - src/rdes/data/tables.py
        - src/rdes/data/terminal.py
        - src/rdes/data/workbooks.py
        - src/rdes/decision
        - src/rdes/errors.py
        - src/rdes/evaluation/__init__.py
        - src/rdes/evaluation/run.py
        - src/rdes/evaluation/scores.py
        - src/rdes/files.py
        - src/rdes/hardware.py
        - src/rdes/integrations/__init__.py
        - src/rdes/integrations/mlflow_tracking.py
        - src/rdes/limits.py
        - src/rdes/llm
        - src/rdes/model/__init__.py
        - src/rdes/model/estimate.py
        - src/rdes/model/fitting.py
        - src/rdes/model/methods.py
        - src/rdes/model/model.py
        - src/rdes/model/storage.py
        - src/rdes/progress.py
        - src/rdes/prompting
        - src/rdes/retrieval
        - src/rdes/rl
        - src/rdes/selection
        - src/rdes/settings.py
        - src/rdes/validation.py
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
      - tasks/__init__.py
      - tasks/command.py
      - tasks/layout.py
      - tasks/params.py
      - tasks/report.py
      - src/rdes/__init__.py
      - src/rdes/batching.py
      - src/rdes/data/__init__.py
      - src/rdes/data/cells.py
      - src/rdes/data/delimited.py
      - src/rdes/data/duplicates.py
      - src/rdes/data/examples.py
      - src/rdes/data/headers.py
      - src/rdes/data/output.py
      - src/rdes/data/tables.py
      - src/rdes/data/terminal.py
      - src/rdes/data/workbooks.py
      - src/rdes/decision
      - src/rdes/errors.py
      - src/rdes/evaluation/__init__.py
      - src/rdes/evaluation/charts.py
      - src/rdes/evaluation/comparisons.py
      - src/rdes/evaluation/document.py
      - src/rdes/evaluation/experiment.py
      - src/rdes/evaluation/overview.py
      - src/rdes/evaluation/panels.py
      - src/rdes/evaluation/published.csv
      - src/rdes/evaluation/report.py
      - src/rdes/evaluation/results.py
      - src/rdes/evaluation/run.py
      - src/rdes/evaluation/scores.py
      - src/rdes/evaluation/studies.py
      - src/rdes/evaluation/templates
      - src/rdes/evaluation/wording.py
      - src/rdes/files.py
      - src/rdes/hardware.py
      - src/rdes/integrations/__init__.py
      - src/rdes/integrations/mlflow_tracking.py
      - src/rdes/limits.py
      - src/rdes/llm
      - src/rdes/model/__init__.py
      - src/rdes/model/methods.py
      - src/rdes/model/model.py
      - src/rdes/progress.py
      - src/rdes/prompting
      - src/rdes/retrieval/__init__.py
      - src/rdes/retrieval/bert.py
      - src/rdes/retrieval/candidates.py
      - src/rdes/retrieval/encoder.py
      - src/rdes/retrieval/index.py
      - src/rdes/retrieval/pool.py
      - src/rdes/retrieval/prior.py
      - src/rdes/retrieval/softmax.py
      - src/rdes/retrieval/tuning.py
      - src/rdes/retrieval/vectors.py
      - src/rdes/rl
      - src/rdes/selection
      - src/rdes/settings.py
      - src/rdes/validation.py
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
