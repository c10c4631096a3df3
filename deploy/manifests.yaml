# Made from deploy/chart by `make manifests`. Set both images before you apply it.
apiVersion: v1
kind: Namespace
metadata:
  name: scheduler-extender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - persistentvolumeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.alibabacloud.com
  resources:
  - resourcepolicies
  verbs:
  - list
  - watch
- apiGroups:
  - scheduler-extender.local
  resources:
  - clusterresourcepolicies
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - resource.k8s.io
  resources:
  - deviceclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
  - watch
- apiGroups:
  - storage.k8s.io
  resources:
  - csistoragecapacities
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - services
  verbs:
  - list
  - watch
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - pods/binding
  verbs:
  - create
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - ''
  resourceNames:
  - cilium-config
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - cilium.io
  resources:
  - ciliumnodes
  verbs:
  - list
  - watch
- apiGroups:
  - acn.azure.com
  resources:
  - nodenetworkconfigs
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - persistentvolumes
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - metrics.k8s.io
  resources:
  - nodes
  verbs:
  - list
- apiGroups:
  - slo.koordinator.sh
  resources:
  - nodemetrics
  verbs:
  - list
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - data.fluid.io
  resources:
  - datasets
  verbs:
  - list
  - watch
- apiGroups:
  - scheduling.alibabacloud.com
  resources:
  - resourcepolicies/status
  verbs:
  - patch
- apiGroups:
  - scheduler-extender.local
  resources:
  - clusterresourcepolicies/status
  verbs:
  - patch
- apiGroups:
  - apps
  resources:
  - replicasets
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - statefulsets
  verbs:
  - get
- apiGroups:
  - ''
  resources:
  - replicationcontrollers
  verbs:
  - get
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - ''
  resourceNames:
  - cluster-autoscaler-status
  - autoscaler-meta
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cluster-autoscaler
  - karpenter-leader-election
  resources:
  - leases
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ''
  resources:
  - nodes
  verbs:
  - get
  - patch
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - list
  - watch
- apiGroups:
  - autoscaling.alibabacloud.com
  resources:
  - recommendationprofiles
  verbs:
  - list
- apiGroups:
  - autoscaling.alibabacloud.com
  resources:
  - recommendations
  verbs:
  - list
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - apps
  resources:
  - daemonsets
  verbs:
  - get
- apiGroups:
  - autoscaling.alibabacloud.com
  resources:
  - recommendations
  verbs:
  - create
  - patch
  - delete
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  resourceNames:
  - resourcepolicies.scheduling.alibabacloud.com
  - clusterresourcepolicies.scheduler-extender.local
  verbs:
  - get
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  resourceNames:
  - scheduler-extender-webhook
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: scheduler-extender
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scheduler-extender-scheduler
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:kube-scheduler
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: scheduler-extender-volumes
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: system:volume-scheduler
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
    scheduler-extender/config: 'true'
data:
  extender.yaml: |
    autoscaling:
      enabled: auto
      namespace: scheduler-extender
    schedulerName: scheduler-extender
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection: {qps: 200, burst: 400}
    leaderElection:
      leaderElect: true
      resourceName: "scheduler-extender"
      resourceNamespace: "scheduler-extender"
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: "scheduler-extender"
        percentageOfNodesToScore: 100
        pluginConfig:
          - args:
              minCandidateNodesPercentage: 100
            name: DefaultPreemption
      - schedulerName: scheduler-extender-sampled
        percentageOfNodesToScore: 0
    extenders:
      - urlPrefix: http://127.0.0.1:8888
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        bindVerb: bind
        weight: 5
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: 10s
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scheduler-extender-stand-ins
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcepolicies.scheduler-extender.local
spec:
  group: scheduler-extender.local
  scope: Cluster
  names:
    kind: ClusterResourcePolicy
    listKind: ClusterResourcePolicyList
    plural: clusterresourcepolicies
    singular: clusterresourcepolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Pods
      type: integer
      jsonPath: .status.pods
    - name: Per-unit
      type: string
      jsonPath: .status.split
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: Fills groups of nodes in order, and empties them in reverse.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            required:
            - units
            x-kubernetes-validations:
            - message: a unit's podLabels would change a label that the selector demands
              rule: '!has(self.selector) || self.units.all(unit, !has(unit.podLabels) || unit.podLabels.all(key, !(key in
                self.selector) || unit.podLabels[key] == self.selector[key] || key == ''k8s.aliyun.com/resource-policy-wait-for-ecs-scaling''))'
            - message: a unit's podLabels would change a label that is among matchLabelKeys
              rule: '!has(self.matchLabelKeys) || self.units.all(unit, !has(unit.podLabels) || self.matchLabelKeys.all(key,
                !(key in unit.podLabels) || key == ''k8s.aliyun.com/resource-policy-wait-for-ecs-scaling''))'
            properties:
              selector:
                description: Labels of the pods to govern. Empty selects them all.
                type: object
                additionalProperties:
                  type: string
              matchExpressions:
                description: Further demands on a pod's labels.
                type: array
                items:
                  type: object
                  required:
                  - key
                  - operator
                  properties:
                    key:
                      type: string
                    operator:
                      type: string
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                    values:
                      type: array
                      items:
                        type: string
              strategy:
                description: With either value, a pod stays Pending when no unit has room.
                type: string
                enum:
                - prefer
                - required
              units:
                description: The groups of nodes, in the order in which they fill.
                type: array
                minItems: 1
                maxItems: 64
                items:
                  type: object
                  properties:
                    resource:
                      description: ecs and elastic are ordinary nodes, eci and acs virtual ones. Unset is either.
                      type: string
                      enum:
                      - ecs
                      - elastic
                      - eci
                      - acs
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                    capacityType:
                      description: Only such nodes, by the label of Karpenter, EKS, AKS, GKE or ACK. Any node that is not
                        spot is on-demand.
                      type: string
                      enum:
                      - spot
                      - on-demand
                    max:
                      description: The most pods in this unit, as a count, or as a percentage of each workload's pods.
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^(100|[0-9]{1,2}(\.[0-9]{1,2})?) ?%$
                    maxResources:
                      description: The most that the unit's pods may request together.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    podLabels:
                      description: Written on the unit's pods. Only pods that carry them count.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      maxProperties: 1000
                      x-kubernetes-validations:
                      - message: expected keys such as example.com/name
                        rule: self.all(key, key.indexOf('/') <= 253 && key.matches( '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    podAnnotations:
                      description: Written on the unit's pods. Only pods that carry them count.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 262144
                      maxProperties: 1000
                      x-kubernetes-validations:
                      - message: expected keys such as example.com/name
                        rule: self.all(key, key.indexOf('/') <= 253 && key.matches( '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    spotInstance:
                      description: Not supported, as the status will say.
                      x-kubernetes-preserve-unknown-fields: true
                    scaleInWeight:
                      description: Not supported, as the status will say.
                      x-kubernetes-preserve-unknown-fields: true
              matchLabelKeys:
                description: Caps apply to each combination of these labels' values. A pod without one is refused.
                type: array
                maxItems: 1000
                items:
                  type: string
              ignorePreviousPod:
                description: Caps skip pods scheduled before the policy was created. Default false.
                type: boolean
              ignoreTerminatingPod:
                description: Caps skip terminating pods. Default true.
                type: boolean
              preemptPolicy:
                description: When to preempt. Default AfterAllUnits.
                type: string
                enum:
                - AfterAllUnits
                - BeforeNextUnit
              whenTryNextUnits:
                type: object
                properties:
                  policy:
                    description: When a pod may move on to the next unit. Default LackResourceOrExceedMax.
                    type: string
                    enum:
                    - LackResourceOrExceedMax
                    - ExceedMax
                    - TimeoutOrExceedMax
                    - LackResourceAndNoTerminating
                    - LackResourceAndNoterminating
                    - Timeout
                  timeout:
                    description: For TimeoutOrExceedMax, counted from the pod's creation. Default 15m.
                    type: string
                    pattern: "^(0|(([0-9]+\\.?[0-9]*|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
              scaleIn:
                type: object
                properties:
                  balanceBy:
                    description: A node label, such as the zone, whose values are kept even as a workload scales in.
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              consumerRef:
                description: Not supported, as the status will say.
                x-kubernetes-preserve-unknown-fields: true
              namespaceSelector:
                description: Only in a ClusterResourcePolicy. Empty selects all namespaces but the system's, which must be
                  named.
                type: object
                properties:
                  matchLabels:
                    type: object
                    additionalProperties:
                      type: string
                  matchExpressions:
                    description: Further demands.
                    type: array
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          type: array
                          items:
                            type: string
                x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              pods:
                type: integer
              split:
                type: string
              lastValidSpec:
                description: As JSON, the spec that stays in force while the present one is invalid.
                type: string
              units:
                description: One entry for each unit of the spec. Terminating pods are left out.
                type: array
                items:
                  type: object
                  properties:
                    pods:
                      type: integer
                    max:
                      description: What a percentage comes to now, summed over the workloads.
                      type: integer
                    growth:
                      description: Present while the autoscaler is asked to grow the unit.
                      type: object
                      properties:
                        standIns:
                          type: integer
                        since:
                          type: string
                          format: date-time
                        next:
                          type: string
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                      format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendationprofiles.autoscaling.alibabacloud.com
spec:
  group: autoscaling.alibabacloud.com
  scope: Cluster
  names:
    kind: RecommendationProfile
    plural: recommendationprofiles
    singular: recommendationprofile
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Kinds
      type: string
      jsonPath: .spec.controllerKind
    - name: Namespaces
      type: string
      jsonPath: .spec.enabledNamespaces
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: Each workload of one of these kinds, in one of these namespaces, gets a Recommendation.
        required:
        - spec
        properties:
          spec:
            type: object
            required:
            - controllerKind
            - enabledNamespaces
            properties:
              controllerKind:
                type: array
                items:
                  type: string
                  enum:
                  - Deployment
                  - StatefulSet
                  - DaemonSet
              enabledNamespaces:
                type: array
                description: Their names, or "*" for all.
                items:
                  type: string
                  pattern: ^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendations.autoscaling.alibabacloud.com
spec:
  group: autoscaling.alibabacloud.com
  scope: Namespaced
  names:
    kind: Recommendation
    plural: recommendations
    singular: recommendation
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Kind
      type: string
      jsonPath: .spec.workloadRef.kind
    - name: Workload
      type: string
      jsonPath: .spec.workloadRef.name
    - name: History
      type: string
      jsonPath: .status.conditions[0].message
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: The requests that suit a workload's containers. `extender recommend` lists them all.
        properties:
          spec:
            type: object
            properties:
              workloadRef:
                type: object
                properties:
                  apiVersion:
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
          status:
            type: object
            properties:
              recommendResources:
                type: object
                properties:
                  containerRecommendations:
                    type: array
                    items:
                      type: object
                      properties:
                        containerName:
                          type: string
                        target:
                          type: object
                          description: The requests that are recommended.
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                        originalTarget:
                          type: object
                          description: The use that they come from, with no margin.
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                        scaledOn:
                          type: array
                          description: The resources that an HPA scales on.
                          items:
                            type: string
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: resourcepolicies.scheduling.alibabacloud.com
spec:
  group: scheduling.alibabacloud.com
  scope: Namespaced
  names:
    kind: ResourcePolicy
    listKind: ResourcePolicyList
    plural: resourcepolicies
    singular: resourcepolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Pods
      type: integer
      jsonPath: .status.pods
    - name: Per-unit
      type: string
      jsonPath: .status.split
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: Fills groups of nodes in order, and empties them in reverse.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            required:
            - units
            x-kubernetes-validations:
            - message: a unit's podLabels would change a label that the selector demands
              rule: '!has(self.selector) || self.units.all(unit, !has(unit.podLabels) || unit.podLabels.all(key, !(key in
                self.selector) || unit.podLabels[key] == self.selector[key] || key == ''k8s.aliyun.com/resource-policy-wait-for-ecs-scaling''))'
            - message: a unit's podLabels would change a label that is among matchLabelKeys
              rule: '!has(self.matchLabelKeys) || self.units.all(unit, !has(unit.podLabels) || self.matchLabelKeys.all(key,
                !(key in unit.podLabels) || key == ''k8s.aliyun.com/resource-policy-wait-for-ecs-scaling''))'
            properties:
              selector:
                description: Labels of the pods to govern. Empty selects them all.
                type: object
                additionalProperties:
                  type: string
              matchExpressions:
                description: Further demands on a pod's labels.
                type: array
                items:
                  type: object
                  required:
                  - key
                  - operator
                  properties:
                    key:
                      type: string
                    operator:
                      type: string
                      enum:
                      - In
                      - NotIn
                      - Exists
                      - DoesNotExist
                    values:
                      type: array
                      items:
                        type: string
              strategy:
                description: With either value, a pod stays Pending when no unit has room.
                type: string
                enum:
                - prefer
                - required
              units:
                description: The groups of nodes, in the order in which they fill.
                type: array
                minItems: 1
                maxItems: 64
                items:
                  type: object
                  properties:
                    resource:
                      description: ecs and elastic are ordinary nodes, eci and acs virtual ones. Unset is either.
                      type: string
                      enum:
                      - ecs
                      - elastic
                      - eci
                      - acs
                    nodeSelector:
                      type: object
                      additionalProperties:
                        type: string
                    capacityType:
                      description: Only such nodes, by the label of Karpenter, EKS, AKS, GKE or ACK. Any node that is not
                        spot is on-demand.
                      type: string
                      enum:
                      - spot
                      - on-demand
                    max:
                      description: The most pods in this unit, as a count, or as a percentage of each workload's pods.
                      x-kubernetes-int-or-string: true
                      anyOf:
                      - type: integer
                      - type: string
                      minimum: 0
                      pattern: ^(100|[0-9]{1,2}(\.[0-9]{1,2})?) ?%$
                    maxResources:
                      description: The most that the unit's pods may request together.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$
                    podLabels:
                      description: Written on the unit's pods. Only pods that carry them count.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      maxProperties: 1000
                      x-kubernetes-validations:
                      - message: expected keys such as example.com/name
                        rule: self.all(key, key.indexOf('/') <= 253 && key.matches( '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    podAnnotations:
                      description: Written on the unit's pods. Only pods that carry them count.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 262144
                      maxProperties: 1000
                      x-kubernetes-validations:
                      - message: expected keys such as example.com/name
                        rule: self.all(key, key.indexOf('/') <= 253 && key.matches( '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    spotInstance:
                      description: Not supported, as the status will say.
                      x-kubernetes-preserve-unknown-fields: true
                    scaleInWeight:
                      description: Not supported, as the status will say.
                      x-kubernetes-preserve-unknown-fields: true
              matchLabelKeys:
                description: Caps apply to each combination of these labels' values. A pod without one is refused.
                type: array
                maxItems: 1000
                items:
                  type: string
              ignorePreviousPod:
                description: Caps skip pods scheduled before the policy was created. Default false.
                type: boolean
              ignoreTerminatingPod:
                description: Caps skip terminating pods. Default true.
                type: boolean
              preemptPolicy:
                description: When to preempt. Default AfterAllUnits.
                type: string
                enum:
                - AfterAllUnits
                - BeforeNextUnit
              whenTryNextUnits:
                type: object
                properties:
                  policy:
                    description: When a pod may move on to the next unit. Default LackResourceOrExceedMax.
                    type: string
                    enum:
                    - LackResourceOrExceedMax
                    - ExceedMax
                    - TimeoutOrExceedMax
                    - LackResourceAndNoTerminating
                    - LackResourceAndNoterminating
                    - Timeout
                  timeout:
                    description: For TimeoutOrExceedMax, counted from the pod's creation. Default 15m.
                    type: string
                    pattern: "^(0|(([0-9]+\\.?[0-9]*|\\.[0-9]+)(ns|us|\xB5s|ms|s|m|h))+)$"
              scaleIn:
                type: object
                properties:
                  balanceBy:
                    description: A node label, such as the zone, whose values are kept even as a workload scales in.
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              consumerRef:
                description: Not supported, as the status will say.
                x-kubernetes-preserve-unknown-fields: true
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              pods:
                type: integer
              split:
                type: string
              lastValidSpec:
                description: As JSON, the spec that stays in force while the present one is invalid.
                type: string
              units:
                description: One entry for each unit of the spec. Terminating pods are left out.
                type: array
                items:
                  type: object
                  properties:
                    pods:
                      type: integer
                    max:
                      description: What a percentage comes to now, summed over the workloads.
                      type: integer
                    growth:
                      description: Present while the autoscaler is asked to grow the unit.
                      type: object
                      properties:
                        standIns:
                          type: integer
                        since:
                          type: string
                          format: date-time
                        next:
                          type: string
              conditions:
                type: array
                items:
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      type: string
                      format: date-time
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
spec:
  priorityLevelConfiguration:
    name: workload-high
  matchingPrecedence: 850
  distinguisherMethod:
    type: ByNamespace
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: scheduler-extender
        namespace: scheduler-extender
    resourceRules:
    - apiGroups:
      - '*'
      resources:
      - '*'
      verbs:
      - '*'
      namespaces:
      - '*'
      clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: scheduler-extender-lease
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 250
  distinguisherMethod:
    type: ByUser
  rules:
  - subjects:
    - kind: ServiceAccount
      serviceAccount:
        name: scheduler-extender
        namespace: scheduler-extender
    resourceRules:
    - apiGroups:
      - coordination.k8s.io
      resources:
      - leases
      verbs:
      - get
      - create
      - update
      namespaces:
      - scheduler-extender
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: scheduler-extender
      app.kubernetes.io/instance: scheduler-extender
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
value: 1000000000
preemptionPolicy: Never
description: Keeps the scheduler from being preempted by the pods that it places.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - scheduler-extender
  verbs:
  - get
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: scheduler-extender-autoscaling
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
rules:
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - create
  - delete
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
  - scheduler-extender-stand-ins
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: scheduler-extender
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scheduler-extender-auth-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: scheduler-extender-autoscaling
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: scheduler-extender-autoscaling
subjects:
- kind: ServiceAccount
  name: scheduler-extender
  namespace: scheduler-extender
---
apiVersion: v1
kind: Service
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/instance: scheduler-extender
  ports:
  - name: status
    port: 8889
    targetPort: status
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scheduler-extender
  namespace: scheduler-extender
  labels:
    app.kubernetes.io/instance: scheduler-extender
    app.kubernetes.io/name: scheduler-extender
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: scheduler-extender
      app.kubernetes.io/instance: scheduler-extender
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: scheduler-extender
        app.kubernetes.io/name: scheduler-extender
        app.kubernetes.io/version: 0.3.0
        scheduler-extender/ignore: 'true'
    spec:
      schedulerName: default-scheduler
      serviceAccountName: scheduler-extender
      priorityClassName: scheduler-extender
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: scheduler-extender
                  app.kubernetes.io/instance: scheduler-extender
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: extender
        image: scheduler-extender:0.3.0
        imagePullPolicy: IfNotPresent
        resources:
          limits:
            memory: 1Gi
          requests:
            cpu: 500m
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        args:
        - serve
        - --config=/etc/scheduler-extender/extender.yaml
        - --listen=127.0.0.1:8888
        - --status-listen=:8889
        - --follow-lease=scheduler-extender/scheduler-extender
        - --log-level=info
        ports:
        - name: status
          containerPort: 8889
        startupProbe:
          failureThreshold: 300
          httpGet:
            path: /healthz
            port: 8889
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          failureThreshold: 6
          httpGet:
            path: /healthz
            port: 8889
          periodSeconds: 10
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: status
          periodSeconds: 5
          timeoutSeconds: 5
        volumeMounts:
        - name: config
          mountPath: /etc/scheduler-extender
          readOnly: true
        - name: kernels
          mountPath: /tmp
      - name: kube-scheduler
        image: registry.k8s.io/kube-scheduler:v1.34.3
        imagePullPolicy: IfNotPresent
        command:
        - kube-scheduler
        - --config=/etc/scheduler-extender/scheduler.yaml
        - --secure-port=10259
        ports:
        - name: scheduler
          containerPort: 10259
        startupProbe:
          failureThreshold: 90
          httpGet:
            path: /healthz
            port: 8889
          periodSeconds: 2
          timeoutSeconds: 5
        livenessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: 8889
          periodSeconds: 2
          timeoutSeconds: 5
        readinessProbe:
          httpGet:
            path: /readyz
            port: scheduler
            scheme: HTTPS
          periodSeconds: 10
          timeoutSeconds: 5
        resources:
          requests:
            cpu: 200m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - name: config
          mountPath: /etc/scheduler-extender
          readOnly: true
      volumes:
      - name: config
        configMap:
          name: scheduler-extender
      - name: kernels
        emptyDir:
          sizeLimit: 256Mi
