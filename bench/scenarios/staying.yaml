description: 50,000 pods that arrive over six hours and stay
duration: 24h
pools:
  - {name: node, size: 1000, cpu: 32, memory: 128Gi, zone: [a, b, c], ips: 100}
workloads:
  - {name: service, copies: 1000, replicas: 50, requests: {cpu: 400m, memory: 1Gi}, limits: {cpu: 1}, rampUp: 6h}
