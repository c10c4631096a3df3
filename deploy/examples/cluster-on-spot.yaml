# Every stateless workload keeps a fifth of its replicas, and at least one, on on-demand nodes. The rest go to spot.
# It works as it is under Karpenter and on EKS, AKS, GKE and ACK, for the pods that use our scheduler.
apiVersion: scheduler-extender.local/v1alpha1
kind: ClusterResourcePolicy
metadata: {name: stateless-on-spot}
spec:
  matchExpressions: [{key: pod-template-hash, operator: Exists}]    # the pods of Deployments
  units:
    - {capacityType: on-demand, max: 20%}
    - {capacityType: spot}
    - {capacityType: on-demand}    # the last resort
---
# StatefulSets keep off spot. So does a Deployment whose pods you label `stateful: "true"`.
apiVersion: scheduler-extender.local/v1alpha1
kind: ClusterResourcePolicy
metadata: {name: stateful-sets-on-demand}
spec:
  matchExpressions: [{key: statefulset.kubernetes.io/pod-name, operator: Exists}]
  units: [{capacityType: on-demand}]
---
apiVersion: scheduler-extender.local/v1alpha1
kind: ClusterResourcePolicy
metadata: {name: stateful-on-demand}
spec:
  selector: {stateful: "true"}
  matchExpressions: [{key: pod-template-hash, operator: Exists}]    # with two terms, it wins over the first policy
  units: [{capacityType: on-demand}]
