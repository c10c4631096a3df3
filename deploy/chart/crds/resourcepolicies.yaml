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
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Pods, type: integer, jsonPath: .status.pods}
        - {name: Per-unit, type: string, jsonPath: .status.split}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          description: Fills groups of nodes in order, and empties them in reverse.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              required: [units]
              # The API server takes a rule only if its cost is bounded, hence each limit of 1000.
              x-kubernetes-validations:
                - message: a unit's podLabels would change a label that the selector demands
                  rule: >-
                    !has(self.selector) || self.units.all(unit, !has(unit.podLabels) || unit.podLabels.all(key,
                    !(key in self.selector) || unit.podLabels[key] == self.selector[key] ||
                    key == 'k8s.aliyun.com/resource-policy-wait-for-ecs-scaling'))
                - message: a unit's podLabels would change a label that is among matchLabelKeys
                  rule: >-
                    !has(self.matchLabelKeys) || self.units.all(unit, !has(unit.podLabels) ||
                    self.matchLabelKeys.all(key, !(key in unit.podLabels) ||
                    key == 'k8s.aliyun.com/resource-policy-wait-for-ecs-scaling'))
              properties:
                selector:
                  description: Labels of the pods to govern. Empty selects them all.
                  type: object
                  additionalProperties: {type: string}
                matchExpressions:
                  description: Further demands on a pod's labels.
                  type: array
                  items:
                    type: object
                    required: [key, operator]
                    properties:
                      key: {type: string}
                      operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                      values: {type: array, items: {type: string}}
                strategy:
                  description: With either value, a pod stays Pending when no unit has room.
                  type: string
                  enum: [prefer, required]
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
                        enum: [ecs, elastic, eci, acs]
                      nodeSelector:
                        type: object
                        additionalProperties: {type: string}
                      capacityType:
                        description: Only such nodes, by the label of Karpenter, EKS, AKS, GKE or ACK. Any node that is not spot is on-demand.
                        type: string
                        enum: [spot, on-demand]
                      max:
                        description: The most pods in this unit, as a count, or as a percentage of each workload's pods.
                        x-kubernetes-int-or-string: true
                        anyOf: [{type: integer}, {type: string}]
                        minimum: 0
                        pattern: '^(100|[0-9]{1,2}(\.[0-9]{1,2})?) ?%$'
                      maxResources:
                        description: The most that the unit's pods may request together.
                        type: object
                        additionalProperties:
                          x-kubernetes-int-or-string: true
                          anyOf: [{type: integer}, {type: string}]
                          minimum: 0
                          pattern: '^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
                      podLabels:
                        description: Written on the unit's pods. Only pods that carry them count.
                        type: object
                        additionalProperties:
                          type: string
                          maxLength: 63
                          pattern: '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$'
                        maxProperties: 1000
                        x-kubernetes-validations:
                          - message: expected keys such as example.com/name
                            rule: >-
                              self.all(key, key.indexOf('/') <= 253 && key.matches(
                              '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                      podAnnotations:
                        description: Written on the unit's pods. Only pods that carry them count.
                        type: object
                        additionalProperties: {type: string, maxLength: 262144}
                        maxProperties: 1000
                        x-kubernetes-validations:
                          - message: expected keys such as example.com/name
                            rule: >-
                              self.all(key, key.indexOf('/') <= 253 && key.matches(
                              '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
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
                  items: {type: string}
                ignorePreviousPod:
                  description: Caps skip pods scheduled before the policy was created. Default false.
                  type: boolean
                ignoreTerminatingPod:
                  description: Caps skip terminating pods. Default true.
                  type: boolean
                preemptPolicy:
                  description: When to preempt. Default AfterAllUnits.
                  type: string
                  enum: [AfterAllUnits, BeforeNextUnit]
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
                      pattern: '^(0|(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$'
                scaleIn:
                  type: object
                  properties:
                    balanceBy:
                      description: A node label, such as the zone, whose values are kept even as a workload scales in.
                      type: string
                      maxLength: 317
                      pattern: '^([a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'
                consumerRef:
                  description: Not supported, as the status will say.
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              properties:
                observedGeneration: {type: integer}
                pods: {type: integer}
                split: {type: string}
                lastValidSpec:
                  description: As JSON, the spec that stays in force while the present one is invalid.
                  type: string
                units:
                  description: One entry for each unit of the spec. Terminating pods are left out.
                  type: array
                  items:
                    type: object
                    properties:
                      pods: {type: integer}
                      max:
                        description: What a percentage comes to now, summed over the workloads.
                        type: integer
                      growth:
                        description: Present while the autoscaler is asked to grow the unit.
                        type: object
                        properties:
                          standIns: {type: integer}
                          since: {type: string, format: date-time}
                          next: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer}
                      lastTransitionTime: {type: string, format: date-time}
