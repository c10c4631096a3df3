description: A paid-for pool on the premises fills first, then cloud nodes, then a virtual node; scale-in goes in reverse.
duration: 8h
pools:
  - {name: onprem, size: 4, cpu: 16, memory: 64Gi, taints: ["nodepool-type=hybridcloud:NoSchedule"]}
  - {name: cloud, size: 4, cpu: 16, memory: 64Gi, price: 0.8}
  - {name: virtual, virtual: true, cpu: 1000, memory: 4Ti, maxPods: 3000, price: 0.09}
policies:
  - name: web
    selector: {app: web}
    units:
      - {resource: ecs, nodeSelector: {pool: onprem}}
      - {resource: ecs, nodeSelector: {pool: cloud}, max: 40}
      - {resource: eci}
workloads:
  - name: web
    replicas: 40
    requests: {cpu: 1, memory: 2Gi}
    tolerations: [nodepool-type, virtual-kubelet.io/provider]
events:
  - {at: 2h, scale: {workload: web, replicas: 90}}
  - {at: 3h, scale: {workload: web, replicas: 140}}
  - {at: 5h, scale: {workload: web, replicas: 80}}
  - {at: 6h, scale: {workload: web, replicas: 40}}
