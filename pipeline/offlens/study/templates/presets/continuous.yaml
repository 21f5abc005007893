# Continuous control: an online SAC agent makes the datasets. Any Gymnasium environment with
# Box actions works the same way. docs/parameters.md lists every parameter.
seed: 0
runs: 1

environments:
  pendulum: {steps: 20000}

datasets: {}

algorithms:
  bc: {}
  top_bc: {}
  sac: {}
  cql_sac: {conservative: {min_q_value_weight: [0.2, 1], num_sampled_actions: 4}} # A sweep.
  td3_bc: {}
  iql: {inverse_temperature: [0.3, 3]}

options: {learning_rate: 0.001}
network: {hidden: [64, 64], target_rate: 0.02}

online:
  copies: 4
  steps_per_update: 2
  batch_size: 128
  learning_rate: 0.002
  anneal: true
  warm_up: 1000
  evaluations: 10

train: {seeds: 1, updates: 6000, evaluations: 4, episodes: 10}
evaluate: {episodes: 50}
