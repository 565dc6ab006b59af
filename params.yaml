# docs/pipeline.md in the RDES repository explains these settings.
# The names of datasets and LLMs become folders and stage names: use letters, digits, "-" and "_", and no dots.

# The limits on methods, calls and inputs keep `dvc repro` to a few hours on two cores.
datasets:
  banking77:
    source: src/rdes/paper/pins/banking77.yaml
    only_methods: [zs, kp, l2m, cot, sf, fs, fsc, aes, rds, ada, nearest-label, top-k, rdes-b, rdes-c, rdes-ppo,
                   rdes-b-last, rdes-ppo-last, no-llm]
    most_calls: 600
    most_inputs: 200
  clinc150:
    source: src/rdes/paper/pins/clinc150.yaml
    only_methods: [nearest-label, top-k, rdes-b, rdes-ppo]
    most_calls: 600
    most_inputs: 200
  hwu64:
    source: src/rdes/paper/pins/hwu64.yaml
    only_methods: [nearest-label, top-k, rdes-b, rdes-ppo]
    most_calls: 600
    most_inputs: 200
  liu54:
    source: src/rdes/paper/pins/liu54.yaml
    only_methods: [nearest-label, top-k, rdes-b, rdes-ppo]
    most_calls: 600
    most_inputs: 200
  top:
    source: src/rdes/paper/pins/top.yaml
    only_methods: [no-llm, top-k-hybrid, coverage, rdes-untrained, rdes]
    most_calls: 200
    most_inputs: 150
  snips:
    source: src/rdes/paper/pins/snips.yaml
    only_methods: [no-llm, top-k-hybrid, coverage, rdes-untrained, rdes]
    most_calls: 200
    most_inputs: 150
  # The paper's other benchmarks. GSM-8K and BBH are beyond so small an LLM.
  # sst5: {source: src/rdes/paper/pins/sst5.yaml, instruction: Give the sentiment of the film review.}
  # bbh_boolean_expressions:
  #   source: src/rdes/paper/pins/bbh_boolean_expressions.yaml
  #   instruction: Evaluate the Boolean expression.
  # bbh_web_of_lies:
  #   source: src/rdes/paper/pins/bbh_web_of_lies.yaml
  #   instruction: Work out who tells the truth, and answer the question.
  # gsm8k: {source: src/rdes/paper/pins/gsm8k.yaml, instruction: Solve the problem.}
  # geoquery: {source: src/rdes/paper/pins/geoquery.yaml}
  # tickets:
  #   source: data/tickets.xlsx
  #   text_column: message
  #   label_column: team
  #   instruction: Route the ticket to a team.
  #   out_of_scope: other  # the label for texts that fit no other
  #   time_column: created_at  # test on the latest rows
  # issues:
  #   source: data/issues  # a folder with train.* and test.*
  #   task: multilabel
  #   text_column: [title, body]
  # queries:
  #   source: data/queries.jsonl
  #   task: generate
  #   metric: exact  # or json, token-f1, number, or metrics:FUNCTION from your own metrics.py
  #   instruction: Write the SQL query.

llms:
  smollm2-360m:
    spec: hf:HuggingFaceTB/SmolLM2-360M-Instruct
  # smollm2-135m:
  #   spec: hf:HuggingFaceTB/SmolLM2-135M-Instruct
  # The paper's model families. Current models stand in for its hosted ones.
  # docs/providers.md has settings for more providers; keys come from the environment.
  # gpt-6-luna:  # key in OPENAI_API_KEY; add input_price and output_price to count money
  #   spec: openai:gpt-6-luna
  #   thinking: "off"  # for every request; without this line, for labels only
  # doubao-seed-2_1-lite:  # key in RDES_KEY_ARK_CN__BEIJING_VOLCES_COM; the name may be your endpoint's id
  #   spec: openai:doubao-seed-2-1-lite-260915
  #   base_url: https://ark.cn-beijing.volces.com/api/v3
  # hy4-flash:  # Hunyuan; key in RDES_KEY_TOKENHUB_TENCENTMAAS_COM
  #   spec: openai:hy4-flash
  #   base_url: https://tokenhub.tencentmaas.com/v1
  # gemma-2-2b:  # in process
  #   spec: hf:google/gemma-2-2b-it
  # llama-3_2-3b:  # four copies, as Ray actors
  #   spec: hf:meta-llama/Llama-3.2-3B-Instruct
  #   replicas: 4
  # qwen-2_5-7b:  # vLLM in process, without Prefect
  #   spec: vllm:Qwen/Qwen2.5-7B-Instruct
  # qwen-1_5-72b:  # `vllm serve` in its own environment
  #   spec: openai:Qwen/Qwen1.5-72B-Chat
  #   base_url: http://localhost:8000/v1
  #   concurrency: 64
  # deepseek-r1-32b:  # likewise; it reasons only in a chat turn
  #   spec: openai:deepseek-ai/DeepSeek-R1-Distill-Qwen-32B
  #   base_url: http://localhost:8000/v1
  #   chat_template: true
  #   thinking: high  # or it is asked not to think about labels
  #   context_length: 16384

features:
  k: 5
  seed: 0
  encoder: auto

train:
  learners: [rdes-b, rdes-ppo, rdes-b-last, rdes-ppo-last, rdes, aes, rds, ada]
  max_text_tokens: 400
  budget: 1200  # LLM calls for each learner
  capped: true  # by each dataset's most_calls
  batch_episodes: 12
  group_size: 4
  token_price: 0.005
  validation_share: 0.25
  checkpoints: 3
  discount: 0.9
  diversity: {high: 0.5, low: 0.0, rate: null}  # null: it falls over the budget
  q:
    learning_rate: 0.1
    replays: 12
    epsilon: {high: 1.0, low: 0.05, rate: null}
  ppo:
    learning_rate: 0.003
    hidden: 32
    epochs: 8
    clip_coef: 0.3
    gae_lambda: 0.8
    value_coef: 0.5
    entropy_coef: 0.01

evaluate:
  methods: [zs, kp, l2m, cot, sf, fs, fsc, aes, rds, ada, nearest-label, top-k, rdes-b, rdes-c, rdes-ppo,
            rdes-b-last, rdes-ppo-last, no-llm, top-k-hybrid, coverage, rdes-untrained, rdes]
  splits: [test]
  n: 300  # inputs from each split; null for all
  seed: 0
  remote_budget: 10000  # calls to a server, for each dataset and LLM
  reasoning: {chains: 1, steps: 2, max_tokens: 48, temperature: 0.7}

studies:
  seeds: {datasets: [banking77], methods: [top-k, rdes-b, rdes-ppo, rdes-ppo-last], seeds: [1, 2]}
  k: {datasets: [banking77], methods: [top-k], k: [3, 7]}
  no-diversity: {datasets: [banking77], methods: [rdes-b-last, rdes-ppo-last], diversity: false}
  # transfer: {datasets: [banking77], methods: [rdes-b, rdes-ppo, rdes], trained_with: smollm2-135m}
  # larger-llm:  # of the paper's size
  #   own_llms: {smollm3-3b: {spec: "hf:HuggingFaceTB/SmolLM3-3B"}}
  #   datasets: [banking77]
  #   splits: [challenge]
  #   methods: [zs, fs, top-k, rdes-b, rdes-ppo]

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
