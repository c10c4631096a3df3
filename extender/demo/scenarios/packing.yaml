description: Deployments that roll, in a cluster with room to spare. Packing by real use frees nodes and keeps them cool.
duration: 12h
config:
  load: {strategy: pack, target: 55}
pools:
  - {name: node, size: 24, cpu: 16, memory: 64Gi, zone: [a, b, c], price: 0.8}
workloads:
  - name: service
    copies: 30
    replicas: 6
    requests: {cpu: 1, memory: 2Gi}
    usage: {cpu: 70, spread: 60, swing: 10, shared: true}
    rampUp: 30m
    rollEvery: 4h
