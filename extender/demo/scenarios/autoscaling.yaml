description: >-
  Eight pods on on-demand nodes and the rest on spot, through a stock-out of spot, with an autoscaler.
  Stock ignores the policy, so it costs less and keeps only four there: see the pods in each unit.
duration: 8h
pools:
  - {name: on-demand, size: 1, maxSize: 30, cpu: 4, memory: 16Gi, price: 0.2}
  - {name: spot, size: 0, maxSize: 30, cpu: 4, memory: 16Gi, price: 0.06}
policies:
  - name: web
    selector: {app: web}
    units:
      - {nodeSelector: {pool: on-demand}, max: 8}
      - {nodeSelector: {pool: spot}}
      - {nodeSelector: {pool: on-demand}}
workloads:
  - {name: web, replicas: 4, requests: {cpu: 900m, memory: 2Gi}}
events:
  - {at: 1h, scale: {workload: web, replicas: 40}}
  - {at: 3h, outOfStock: {pool: spot}, for: 2h}
  - {at: 4h, scale: {workload: web, replicas: 60}}
  - {at: 6h, scale: {workload: web, replicas: 20}}
