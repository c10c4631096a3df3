description: Training jobs read a dataset that is cached on three nodes of one zone.
duration: 4h
pools:
  - {name: north, size: 12, cpu: 32, memory: 128Gi, region: north, zone: [north-a, north-b]}
  - {name: south, size: 6, cpu: 32, memory: 128Gi, region: south, zone: south-a}
datasets:
  - {name: imagenet, nodes: [north-1, north-3, north-5]}
workloads:
  - {name: web, replicas: 90, requests: {cpu: 1, memory: 2Gi}, rampUp: 10m}
  - {name: train, replicas: 16, requests: {cpu: 4, memory: 16Gi}, datasets: imagenet, lifetime: 40m, start: 10m}
events:
  - {at: 2h, burst: {workload: train, pods: 36}, for: 45m}
