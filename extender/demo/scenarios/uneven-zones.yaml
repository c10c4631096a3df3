description: Zones of 30, 20 and 10 nodes. Spreading replicas evenly over them overloads the small one.
duration: 24h
pools:
  - {name: node, size: 60, cpu: 32, memory: 128Gi, zone: [a, a, a, b, b, c]}
workloads:
  - name: modest
    copies: 16
    replicas: 9
    requests: {cpu: 5, memory: 8Gi}
    usage: {cpu: 35, swing: 20}
    rampUp: 1h
    rollEvery: 6h
  - name: greedy
    copies: 24
    replicas: 9
    requests: {cpu: 2500m, memory: 8Gi}
    limits: {cpu: 6}
    usage: {cpu: 50, swing: 20}
    rampUp: 1h
    rollEvery: 6h
