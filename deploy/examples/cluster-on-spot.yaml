# Every stateless workload keeps a fifth of its replicas, and at least one, on on-demand nodes. The rest go to spot.
# It works as it is under Karpenter and on EKS, AKS, GKE and ACK, for the pods that use our scheduler.
apiVersion: scheduler-extender.local/v1alpha1
kind: ClusterResourcePolicy
metadata: {name: stateless-on-spot}
spec:
  matchExpressions:
    - {key: pod-template-hash, operator: Exists}    # the pods of Deployments
    - {key: stateful, operator: NotIn, values: ["true"]}
  units:
    - {capacityType: on-demand, max: 20%}
    - {capacityType: spot, resource: elastic}
    - {capacityType: on-demand}    # the last resort
  # A pod waits this long for a node of its own kind, if an autoscaler could add one. It then takes the other kind.
  whenTryNextUnits: {policy: TimeoutOrExceedMax, timeout: 3m}
---
# StatefulSets keep off spot. So does a Deployment whose pods you label `stateful: "true"`, as one with a volume may need.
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
  units: [{capacityType: on-demand}]
