description: One zone's subnet runs out for an hour, and only failing pods show it, as on EKS.
duration: 2h
pools:
  - {name: east, size: 6, cpu: 16, memory: 64Gi, zone: east}
  - {name: west, size: 6, cpu: 16, memory: 64Gi, zone: west}
workloads:
  - {name: api, replicas: 120, requests: {cpu: 250m, memory: 512Mi}, rampUp: 10m}
events:
  - {at: 25m, exhaustIps: {pool: east, announced: false}, for: 1h}
  - {at: 30m, scale: {workload: api, replicas: 160}}
  - {at: 35m, scale: {workload: api, replicas: 240}}
  - {at: 100m, scale: {workload: api, replicas: 300}}
