description: About 50,000 pods that come and go, 10,000 at a time, a fifth with a policy and a dataset
duration: 24h
pools:
  - {name: own, size: 600, cpu: 32, memory: 128Gi, zone: [a, b, c], ips: 100}
  - {name: cloud, size: 400, cpu: 32, memory: 128Gi, zone: [a, b, c], ips: 100}
datasets:
  - {name: data, nodes: [own-1, own-4, own-7, own-10]}
policies:
  - name: train
    selector: {app: train}
    units: [{nodeSelector: {pool: own}, max: 1500}, {nodeSelector: {pool: cloud}}]
workloads:
  - {name: service, copies: 200, replicas: 40, requests: {cpu: 2, memory: 4Gi}, limits: {cpu: 3}, lifetime: 6h}
  - {name: train, copies: 50, replicas: 40, requests: {cpu: 2, memory: 4Gi}, datasets: data, lifetime: 6h}
