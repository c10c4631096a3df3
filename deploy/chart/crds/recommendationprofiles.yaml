# ACK's API for resource profiling. Where ACK owns this CRD, Helm leaves it alone.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: recommendationprofiles.autoscaling.alibabacloud.com
spec:
  group: autoscaling.alibabacloud.com
  scope: Cluster
  names: {kind: RecommendationProfile, plural: recommendationprofiles, singular: recommendationprofile}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Kinds, type: string, jsonPath: .spec.controllerKind}
        - {name: Namespaces, type: string, jsonPath: .spec.enabledNamespaces}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          type: object
          description: Each workload of one of these kinds, in one of these namespaces, gets a Recommendation.
          required: [spec]
          properties:
            spec:
              type: object
              required: [controllerKind, enabledNamespaces]
              properties:
                controllerKind:
                  type: array
                  items: {type: string, enum: [Deployment, StatefulSet, DaemonSet]}
                enabledNamespaces:
                  type: array
                  description: Their names, or "*" for all.
                  items: {type: string, pattern: '^([*]|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$'}
