# Wait up to five minutes for the cloud pool to grow before paying for a virtual node.
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: worker}
spec:
  selector: {app: worker}
  whenTryNextUnits: {policy: TimeoutOrExceedMax, timeout: 5m}
  units:
    - {resource: elastic, nodeSelector: {pool: cloud}}
    - {resource: eci}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker}
spec:
  replicas: 8
  selector:
    matchLabels: {app: worker}
  template:
    metadata:
      labels: {app: worker}
    spec:
      schedulerName: scheduler-extender
      tolerations:
        - {key: virtual-kubelet.io/provider, operator: Exists, effect: NoSchedule}
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
