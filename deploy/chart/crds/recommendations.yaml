# ACK's API for resource profiling. Where ACK owns this CRD, Helm leaves it alone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendations.autoscaling.alibabacloud.com
spec:
  group: autoscaling.alibabacloud.com
  scope: Namespaced
  names: {kind: Recommendation, plural: recommendations, singular: recommendation}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      # It has no status subresource, so that one write stores both the history and the targets.
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .spec.workloadRef.kind}
        - {name: Workload, type: string, jsonPath: .spec.workloadRef.name}
        - {name: History, type: string, jsonPath: '.status.conditions[0].message'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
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
                    apiVersion: {type: string}
                    kind: {type: string}
                    name: {type: string}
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
                          containerName: {type: string}
                          target:
                            type: object
                            description: The requests that are recommended.
                            additionalProperties: {x-kubernetes-int-or-string: true}
                          originalTarget:
                            type: object
                            description: The use that they come from, with no margin.
                            additionalProperties: {x-kubernetes-int-or-string: true}
                          scaledOn:
                            type: array
                            description: The resources that an HPA scales on.
                            items: {type: string}
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
