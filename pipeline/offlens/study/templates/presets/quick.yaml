# The quick study: a few minutes on two cores. docs/parameters.md lists every parameter.
seed: 0
runs: 2 # Independent online agents per environment; each gives five datasets.

environments: # Add any Gymnasium id like this: acrobot: {id: Acrobot-v1, steps: 40000}
  cartpole: {steps: 30000}
  lavagap: {steps: 30000}
  breakout: {steps: 60000}

datasets: {} # Your own files, like this: logs: {path: logs.csv, env: cartpole}

algorithms: # Options go in the braces. A list of values is a sweep.
  bc: {}
  bve: {}
  mce: {}
  dqn: {}
  qrdqn: {}
  rem: {}
  bcq: {}
  cql: {conservative: {min_q_value_weight: 0.1}}
  crr: {}

options: {learning_rate: 0.001} # For every algorithm.
network: {hidden: [64, 64]}

online: # The agent that makes the datasets.
  copies: 8
  steps_per_update: 8
  batch_size: 128
  learning_rate: 0.002
  anneal: true
  warm_up: 1000
  epsilon_steps: 10000
  final_epsilon: 0.02
  target_period: 50
  evaluations: 10

train: {seeds: 1, updates: 2500, evaluations: 4, episodes: 5}
evaluate: {episodes: 20}
