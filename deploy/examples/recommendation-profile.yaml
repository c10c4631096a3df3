# Every workload gets a Recommendation, and its targets after a day. Nothing is changed.
apiVersion: autoscaling.alibabacloud.com/v1alpha1
kind: RecommendationProfile
metadata: {name: all}
spec:
  controllerKind: [Deployment, StatefulSet, DaemonSet]
  enabledNamespaces: ["*"]    # or their names
