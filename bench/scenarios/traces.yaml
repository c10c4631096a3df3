description: 100 nodes of 32 cores; limits of 2 to 16 cores, requests at 40% of the limit, 73% of the CPU requested.
duration: 24h
usage: {traces: usage.csv.gz}  # the benchmark puts the path from TRACES here
config:
  rebalance: {enabled: true, highThresholds: {cpu: 65}}
pools:
  - {name: node, size: 100, cpu: 32, memory: 128Gi}
workloads:
  - {name: limit-2, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 2, memory: 8Gi}, requests: {cpu: 800m, memory: 3277Mi}}
  - {name: limit-4, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 4, memory: 16Gi}, requests: {cpu: 1600m, memory: 6554Mi}}
  - {name: limit-6, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 6, memory: 24Gi}, requests: {cpu: 2400m, memory: 9830Mi}}
  - {name: limit-8, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 8, memory: 32Gi}, requests: {cpu: 3200m, memory: 13107Mi}}
  - {name: limit-10, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 10, memory: 40Gi}, requests: {cpu: 4000m, memory: 16384Mi}}
  - {name: limit-12, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 12, memory: 48Gi}, requests: {cpu: 4800m, memory: 19661Mi}}
  - {name: limit-14, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 14, memory: 56Gi}, requests: {cpu: 5600m, memory: 22938Mi}}
  - {name: limit-16, copies: 9, replicas: 9, lifetime: 6h, rampUp: 1h,
     limits: {cpu: 16, memory: 64Gi}, requests: {cpu: 6400m, memory: 26214Mi}}
