description: Two kinds of pod ask for the same, but one idles and the other uses far more than it asked for.
duration: 12h
config:
  rebalance: {enabled: true, highThresholds: {cpu: 65}}
pools:
  - {name: node, size: 24, cpu: 16, memory: 64Gi}
workloads:
  - name: idle
    copies: 4
    replicas: 40
    requests: {cpu: 1, memory: 2Gi}
    limits: {cpu: 2}
    usage: {cpu: 8}
    lifetime: 4h
    rampUp: 30m
  - name: greedy
    copies: 4
    replicas: 18
    requests: {cpu: 1, memory: 2Gi}
    limits: {cpu: 4}
    usage: {cpu: 55, swing: 45}
    lifetime: 4h
    rampUp: 30m
