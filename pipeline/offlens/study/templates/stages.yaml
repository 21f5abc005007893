# `prepare` validates params.yaml and writes each stage a plan: the parameters that it uses and a
# fingerprint of its code. A stage reruns only when its plan or its input data changes.
stages:
  prepare:
    cmd: offlens stage prepare
    always_changed: true
    params:
      - params.yaml:
    outs:
      - plans: {persist: true} # DVC leaves it to the stage, which replaces only its own files.

  collect:
    foreach: ${environments}
    do:
      cmd: offlens stage collect ${key}
      deps:
        - plans/collect/${key}.json
      outs:
        - data/${key}

  measure:
    foreach: ${environments}
    do:
      cmd: offlens stage measure ${key}
      deps:
        - plans/measure/${key}.json
        - data/${key}
      outs:
        - measures/${key}.json

  train:
    matrix:
      name: ${environments}
      algorithm: ${algorithms}
    <<: &train
      cmd: offlens stage train ${item.name} ${item.algorithm}
      deps:
        - plans/train/${item.name}/${item.algorithm}.json
        - data/${item.name}
      outs:
        - models/${item.name}/${item.algorithm}

  evaluate:
    foreach: ${environments}
    do:
      cmd: offlens stage evaluate ${key}
      deps:
        - plans/evaluate/${key}.json
        - models/${key}
      outs:
        - scores/${key}.json

  # The same steps for your own files, listed under `datasets` in params.yaml.
  ingest:
    foreach: ${datasets}
    do:
      cmd: offlens stage ingest ${key}
      deps:
        - plans/ingest/${key}.json
      outs:
        - data/${key}:
            persist: true

  measure_own:
    foreach: ${datasets}
    do:
      cmd: offlens stage measure ${key}
      deps:
        - plans/measure/${key}.json
        - data # Its reference may be any other dataset.
      outs:
        - measures/${key}.json

  train_own:
    matrix:
      name: ${datasets}
      algorithm: ${algorithms}
    <<: *train

  evaluate_own:
    foreach: ${datasets}
    do:
      cmd: offlens stage evaluate ${key}
      deps:
        - plans/evaluate/${key}.json
        - models/${key}
        - data/${key} # Without an environment, the data judges the policies.
      outs:
        - scores/${key}.json

  report:
    cmd: offlens stage report
    deps: [plans/report.json, measures, scores]
    outs:
      - report: {persist: true}

metrics:
  - report/metrics.json

plots:
  - report/figures/tq_saco.png
  - report/plots/performance.csv:
      template: scatter
      x: tq
      y: performance
  - report/plots/learning.csv:
      template: scatter
      x: progress
      y: performance
