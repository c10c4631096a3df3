description: Half of the nodes sit in a small subnet, and two more run dry for a while.
duration: 2h
pools:
  - {name: roomy, size: 6, cpu: 16, memory: 64Gi, ips: 60}
  - {name: tight, size: 6, cpu: 16, memory: 64Gi, ips: 12}
workloads:
  - {name: api, replicas: 120, requests: {cpu: 250m, memory: 512Mi}, rampUp: 10m}
events:
  - {at: 30m, scale: {workload: api, replicas: 240}}
  - {at: 55m, exhaustIps: {pool: roomy, count: 2}, for: 40m}
  - {at: 1h, burst: {workload: api, pods: 60}, for: 30m}
