# docs/pipeline.md in the RDES repository explains these settings.
# The names of datasets and LLMs become folders and stage names: use letters, digits, "-" and "_", and no dots.

datasets:
  banking77:
    source: src/rdes/data/pins/banking77.yaml
  # clinc150:
  #   source: src/rdes/data/pins/clinc150.yaml
  # hwu64:
  #   source: src/rdes/data/pins/hwu64.yaml
  # liu54:
  #   source: src/rdes/data/pins/liu54.yaml
  # tickets:
  #   source: data/tickets.xlsx
  #   text_column: message
  #   label_column: team
  #   instruction: Route the ticket to a team.

llms:
  smollm2-360m:
    spec: hf:HuggingFaceTB/SmolLM2-360M-Instruct

features:
  k: 5
  seed: 0
  encoder: sentence-transformers/all-MiniLM-L6-v2

train:
  learners: [rdes-b, rdes-ppo, rdes]
  max_text_tokens: 400
  budget: 1200  # LLM calls for each learner
  batch_episodes: 12
  validation_share: 0.25
  checkpoints: 3
  discount: 0.9
  diversity: {high: 0.5, low: 0.0, rate: 0.02}
  q:
    learning_rate: 0.1
    replays: 12
    epsilon: {high: 1.0, low: 0.05, rate: 0.015}
  ppo:
    learning_rate: 0.003
    hidden: 32
    epochs: 8
    clip_coef: 0.3
    gae_lambda: 0.8
    value_coef: 0.5
    entropy_coef: 0.01

evaluate:
  methods: [zs, fs, top-k, rdes-b, rdes-c, rdes-ppo, no-llm, top-k-hybrid, rdes-untrained, rdes]
  splits: [test]
  n: 300  # inputs from each split; null for all
  seed: 0
  remote_budget: 10000  # calls to a server, for each dataset and LLM
  reasoning: {chains: 1, max_tokens: 48, temperature: 0.7}

schedule:
  cron: "0 3 * * *"
  timezone: UTC
  parallel_stages: 1
  retries: 2
  retry_seconds: 30

registry:
  enabled: false  # a registered model holds its pool: your texts go to MLflow
  learner: rdes
  fewest_rows: 20
  most_rows: 1000
  tolerance: 0.1
