# Seven nodes that show all four rules.
#
#   onprem-1  zone a  the cheap pool; one of its two IPs is free
#   onprem-2  zone a  the cheap pool; out of IPs
#   cloud-1   zone a  holds the cache of the dataset "imagenet"
#   cloud-2   zone a  in the cache's zone
#   cloud-3   zone b  idle
#   cloud-4   zone b  hot, although nothing on it has large requests
#   virtual   a virtual node, for overflow
---
apiVersion: v1
kind: Node
metadata:
  name: onprem-1
  labels:
    pool: onprem
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-a
  annotations: {k8s.aliyun.com/max-available-ip: "2"}
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: onprem-1}
usage: {cpu: 2400m, memory: 10Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: onprem-2
  labels:
    pool: onprem
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-a
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
  conditions: [{type: SufficientIP, status: "False"}]
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: onprem-2}
usage: {cpu: 800m, memory: 4Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: cloud-1
  labels:
    pool: cloud
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-a
    fluid.io/s-default-imagenet: "true"
    fluid.io/dataset-num: "1"
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: cloud-1}
usage: {cpu: 3200m, memory: 14Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: cloud-2
  labels:
    pool: cloud
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-a
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: cloud-2}
usage: {cpu: 2000m, memory: 8Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: cloud-3
  labels:
    pool: cloud
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-b
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: cloud-3}
usage: {cpu: 400m, memory: 2Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: cloud-4
  labels:
    pool: cloud
    topology.kubernetes.io/region: north
    topology.kubernetes.io/zone: north-b
status:
  allocatable: {cpu: "8", memory: 32Gi, pods: "110"}
---
apiVersion: metrics.k8s.io/v1beta1
kind: NodeMetrics
metadata: {name: cloud-4}
usage: {cpu: 7400m, memory: 26Gi}
---
apiVersion: v1
kind: Node
metadata:
  name: virtual
  labels: {type: virtual-kubelet}
spec:
  taints: [{key: virtual-kubelet.io/provider, value: alibabacloud, effect: NoSchedule}]
status:
  allocatable: {cpu: "1000", memory: 4Ti, pods: "3000"}
---
apiVersion: scheduling.alibabacloud.com/v1alpha1
kind: ResourcePolicy
metadata: {name: web, namespace: default}
spec:
  selector: {app: web}
  units:
    - {resource: ecs, nodeSelector: {pool: onprem}, max: 4}
    - {resource: ecs, nodeSelector: {pool: cloud}, max: 4}
    - {resource: eci}
---
apiVersion: data.fluid.io/v1alpha1
kind: Dataset
metadata: {name: imagenet, namespace: default}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: imagenet
  namespace: default
  labels: {fluid.io/s-default-imagenet: "true"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  namespace: default
  labels: {app: web}
spec:
  nodeName: onprem-1
  containers: [{name: main, image: example, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: web-2
  namespace: default
  labels: {app: web}
spec:
  containers: [{name: main, image: example, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train
  namespace: default
  labels: {app: train}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: imagenet}}]
  containers: [{name: main, image: example, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: train-in-zone-b
  namespace: default
  labels: {app: train, fluid.io/dataset.imagenet.sched: required}
spec:
  volumes: [{name: data, persistentVolumeClaim: {claimName: imagenet}}]
  nodeSelector: {topology.kubernetes.io/zone: north-b}
  containers: [{name: main, image: example, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
