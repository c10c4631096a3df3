# Ten replicas on ordinary nodes, and the rest on virtual ones.
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: api}
spec:
  selector: {app: api}
  units:
    - {resource: ecs, max: 10}
    - {resource: eci}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  replicas: 14
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api}
    spec:
      schedulerName: scheduler-extender
      tolerations:
        - {key: virtual-kubelet.io/provider, operator: Exists, effect: NoSchedule}
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
