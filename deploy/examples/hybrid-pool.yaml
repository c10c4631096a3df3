# Fill the on-premises pool, then up to 20 pods on cloud nodes. Scale-in empties the cloud first.
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: web}
spec:
  selector: {app: web}
  matchLabelKeys: [pod-template-hash]
  units:
    - {resource: ecs, nodeSelector: {pool: onprem}}
    - {resource: ecs, nodeSelector: {pool: cloud}, max: 20}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 6
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: scheduler-extender
      tolerations:
        - {key: nodepool-type, value: hybridcloud, effect: NoSchedule}
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
