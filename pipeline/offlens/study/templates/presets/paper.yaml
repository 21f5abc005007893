# The protocol of Schweighofer et al. (2022), apart from the differences in docs/method.md.
# It is 2.5e10 updates, so it needs a GPU. docs/parameters.md lists every parameter.
seed: 0
runs: 5

environments:
  cartpole: {encoding: raw}
  mountaincar: {encoding: raw}
  lavagap: {encoding: grid_ids}
  dynamic_obstacles: {encoding: grid_ids}
  breakout: {encoding: top_channel, online: {buffer: 500000}, train: {updates: 10000000}}
  space_invaders: {encoding: top_channel, online: {buffer: 500000}, train: {updates: 10000000}}

datasets: {}

algorithms:
  bc: {}
  bve: {}
  mce: {}
  dqn: {}
  qrdqn: {quantiles: 50}
  rem: {heads: 200}
  bcq: {threshold: 0.3}
  cql: {conservative: {min_q_value_weight: 0.1}}
  crr: {}

options: {learning_rate: 0.0001}
network: {hidden: [256, 256, 256], activation: selu, target_period: 100}

online:
  batch_size: 32
  learning_rate: 0.0001
  buffer: 50000
  final_epsilon: 0.01
  epsilon_steps: 1000
  evaluations: 500
  episodes: 10

measure: {bins: 100}
train: {seeds: 5, updates: 500000, batch_size: 128, evaluations: 500, episodes: 10}
evaluate: {episodes: 100}
