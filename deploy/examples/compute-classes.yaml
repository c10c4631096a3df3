# The cheapest compute class first, and the next while that one is out of stock.
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: batch}
spec:
  selector: {app: batch}
  units:
    - resource: acs
      maxResources: {cpu: "50"}
      podLabels: {alibabacloud.com/compute-class: general-purpose, alibabacloud.com/compute-qos: best-effort}
    - resource: acs
      podLabels: {alibabacloud.com/compute-class: general-purpose, alibabacloud.com/compute-qos: default}
    - resource: acs
      podLabels: {alibabacloud.com/compute-class: performance}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: batch}
spec:
  replicas: 4
  selector:
    matchLabels: {app: batch}
  template:
    metadata:
      labels: {app: batch}
    spec:
      schedulerName: scheduler-extender
      tolerations:
        - {key: virtual-kubelet.io/provider, operator: Exists, effect: NoSchedule}
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
