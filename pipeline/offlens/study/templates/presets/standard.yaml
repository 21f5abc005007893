# The whole design of the study, with small networks and budgets that two cores can finish.
# docs/parameters.md lists every parameter.
seed: 0
runs: 5

environments:
  cartpole: {steps: 100000}
  mountaincar: {steps: 200000}
  lavagap: {steps: 60000}
  dynamic_obstacles: {steps: 60000}
  breakout: {steps: 200000, online: {learning_rate: 0.001, epsilon_steps: 40000}}
  space_invaders: {steps: 120000, online: {learning_rate: 0.001, epsilon_steps: 40000}}

datasets: {}

algorithms:
  bc: {}
  bve: {}
  mce: {}
  dqn: {}
  qrdqn: {}
  rem: {}
  bcq: {}
  cql: {conservative: {min_q_value_weight: 0.1}}
  crr: {}

options: {learning_rate: 0.001}
network: {hidden: [64, 64]}

online:
  copies: 8
  steps_per_update: 8
  batch_size: 128
  learning_rate: 0.002
  anneal: true
  warm_up: 1000
  epsilon_steps: 10000
  final_epsilon: 0.02
  target_period: 50
  buffer: 100000
  evaluations: 20

measure: {bins: 100}
train: {seeds: 1, updates: 15000, target_period: 50, evaluations: 8, episodes: 10}
evaluate: {episodes: 30}
