# Pods ask for this name in spec.schedulerName. The profile "<name>-sampled" comes with it.
schedulerName: scheduler-extender

# The extender's config file; docs/configuration.md lists the keys. Here, shortlist defaults to 1.
config: {}

# Only watches, and judges what other schedulers do: one replica, read-only rights, and no kube-scheduler.
# On a release that is live, this leaves the pods that name our scheduler Pending.
shadow:
  enabled: false

replicas: 2
nameOverride: ""
fullnameOverride: ""

image:
  repository: scheduler-extender  # build the Dockerfile, and push it where your nodes can pull it
  tag: ""                         # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []
logLevel: info
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
extraVolumes: []       # such as a Secret with a token for Prometheus
extraVolumeMounts: []  # in the extender's container

kubeScheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""  # default: the cluster's version
    pullPolicy: IfNotPresent
  extraArgs: []
  pluginConfig: []   # entries of {name, args}, for both profiles; they are merged with ours by name
  extenderWeight: 5  # of our ranking against kube-scheduler's scores; both count only with config.shortlist not 1
  resources:
    requests: {cpu: 200m, memory: 256Mi}

priorityClassName: ""  # default: a class of the chart's own, so that no workload can preempt its scheduler
priorityClass:
  create: true
nodeSelector: {}
tolerations: []
affinity: {}  # default: prefer a different node for each replica
podAnnotations: {}
podLabels: {}

rbac:
  create: true
serviceAccount:
  create: true
  name: ""
  annotations: {}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# Has the API server treat our requests like those of its own scheduler when it is overloaded.
flowSchema:
  create: true

# Sees the pods that name our scheduler, and all those in namespaces labelled scheduler-extender/enabled=true.
webhook:
  enabled: true
  timeoutSeconds: 3
  certManager: false  # otherwise Helm makes a certificate for ten years, and keeps it across upgrades
  existingSecret: ""  # or name a kubernetes.io/tls Secret of your own
  caBundle: ""        # and give its CA's certificate here, as PEM

# Steers Cluster Autoscaler or Karpenter. Further keys go under config.autoscaling.
autoscaling:
  enabled: auto  # while one is running; or true, which also turns the webhook on; or false

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap for Grafana's sidecar. The queries expect the labels that the ServiceMonitor gives.
dashboard:
  enabled: false
  namespace: ""    # default: the release's
  labels: {}       # default: grafana_dashboard: "1"
  annotations: {}  # such as grafana_folder
