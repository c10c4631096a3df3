# 30% of the replicas on on-demand nodes and the rest on spot, at every size, with the zones kept even on the way down.
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: shop}
spec:
  selector: {app: shop}
  units:
    - {nodeSelector: {karpenter.sh/capacity-type: on-demand}, max: 30%}
    - {nodeSelector: {karpenter.sh/capacity-type: spot}, resource: elastic}
    - {nodeSelector: {karpenter.sh/capacity-type: on-demand}}    # the last resort
  # A pod waits this long for a spot node, if an autoscaler could add one for it.
  whenTryNextUnits: {policy: TimeoutOrExceedMax, timeout: 3m}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 10
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      schedulerName: scheduler-extender
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: 500m, memory: 256Mi}
