# Pods ask for this name in spec.schedulerName. The profile "<name>-sampled" comes with it.
# Set it here, and not under config.
schedulerName: scheduler-extender

# The extender's config file; docs/reference.md lists the keys.
# If anything is set, a Job checks it with the new image before each install and upgrade.
config: {}

# Only watches, and judges what other schedulers do: one replica, no kube-scheduler, and no write but its summary.
# On a release that is live, this leaves the pods that name our scheduler Pending.
shadow:
  enabled: false

replicas: 2
nameOverride: ""
fullnameOverride: ""
commonLabels: {}  # on every object and pod of the chart

global:
  imageRegistry: ""  # such as a mirror; it replaces the registry of both images, and of the stand-ins'

image:
  repository: scheduler-extender  # build the Dockerfile, and push it where your nodes can pull it
  tag: ""                         # default: the chart's appVersion
  digest: ""                      # sha256:...
  pullPolicy: IfNotPresent
imagePullSecrets: []
logLevel: info
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
extraEnv: []           # in the containers of this image, but for the config check
extraVolumes: []       # such as a Secret with a token for Prometheus
extraVolumeMounts: []  # in the extender's container

# This and the next four are merged over the defaults given with each. A null takes a key away, such as runAsUser on OpenShift.
podSecurityContext: {}  # runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}
securityContext: {}     # allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}
startupProbe: {}        # timeoutSeconds: 5, periodSeconds: 2, failureThreshold: 300
livenessProbe: {}       # timeoutSeconds: 5, periodSeconds: 10, failureThreshold: 6
readinessProbe: {}      # timeoutSeconds: 5, periodSeconds: 5

# For an API server that cannot reach pods, as on EKS with an overlay network. Each replica then needs its own node.
# kube-scheduler then calls the extender with a client certificate, as the node's other processes share its loopback.
hostNetwork: false
dnsPolicy: ""  # default: ClusterFirst, or ClusterFirstWithHostNet with hostNetwork
ports: {}      # verbs: 8888, status: 8889, kubeScheduler: 10259, or 8890 with hostNetwork
networkPolicy:
  enabled: false   # admits traffic to the status and webhook ports only
  metricsFrom: []  # the peers that may reach the status port; default: all
  webhookFrom: []  # those that may reach the webhook; default: all, as the API server's address is not known
  egress: []       # rules, which must allow the API server; default: all

kubeScheduler:
  image:
    repository: registry.k8s.io/kube-scheduler
    tag: ""  # default: the cluster's version
    digest: ""
    pullPolicy: IfNotPresent
  extraArgs: []      # more flags for kube-scheduler
  extraEnv: []
  pluginConfig: []   # entries of {name, args}, for both profiles; merged with ours by name, and followed by our ranking
  extenderWeight: 5  # weighs our ranking against kube-scheduler's; both count only with config.shortlist not 1
  resources:
    requests: {cpu: 200m, memory: 256Mi}
  # This and the liveness probe ask the extender, and so limit how long a replica without one can hold the Lease.
  startupProbe: {}    # timeoutSeconds: 5, periodSeconds: 2, failureThreshold: 90
  livenessProbe: {}   # timeoutSeconds: 5, periodSeconds: 2, failureThreshold: 3
  readinessProbe: {}  # timeoutSeconds: 5, periodSeconds: 10

priorityClassName: ""  # default: a class of the chart's own, so that no workload can preempt its scheduler
priorityClass:
  create: true  # that class preempts nobody; with false, our pods have none
nodeSelector: {}
tolerations: []
affinity: {}  # default: prefer a different node for each replica
topologySpreadConstraints: []  # one without a labelSelector gets that of the replicas
podAnnotations: {}
podLabels: {}

rbac:
  create: true  # grants only the rights that the config needs
serviceAccount:
  create: true
  name: ""
  annotations: {}
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1
# Has the API server treat our requests like those of its own scheduler when it is overloaded.
flowSchema:
  create: true  # the levels are leader-election for the Lease, and workload-high for the rest

# Sees the pods that name our scheduler, and all those in namespaces labelled scheduler-extender/enabled=true.
webhook:
  enabled: true
  port: 0             # in the pod; default: 8443, or 10250 on GKE, whose firewall lets the API server reach that
  timeoutSeconds: 2
  certManager: false  # with false, Helm makes a certificate for ten years, and keeps it across upgrades
  existingSecret: ""  # a kubernetes.io/tls Secret of your own, for scheduler-extender-webhook.NAMESPACE.svc
  caBundle: ""        # the certificate of that Secret's CA, as PEM

# Steers Cluster Autoscaler or Karpenter. Further keys go under config.autoscaling.
autoscaling:
  enabled: auto  # auto does so while one is running; or true, which also turns the webhook on; or false

# A DaemonSet for CPU Burst, and CPU and memory QoS. It runs as root with no capabilities, and mounts the node's cgroups.
agent:
  enabled: false
  namespace: ""          # default: the release's, with -agent added; any imagePullSecrets must be there too
  createNamespace: true  # with the Pod Security level privileged, which a host mount takes
  resources: {}          # merged over the defaults, which are a request for 64Mi, and a limit of 128Mi
  securityContext: {}    # merged over the container's, as for seLinuxOptions
  nodeSelector: {}       # it runs on every Linux node but virtual ones, whatever their taints

serviceMonitor:
  enabled: false  # scraping, for the Prometheus Operator
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false  # alerts, for the Prometheus Operator; in shadow mode, none is critical
  labels: {}
# A ConfigMap for Grafana's sidecar. The queries expect the labels namespace and service, of the chart's Service.
# The ServiceMonitor gives them; if you scrape in another way, set them yourself. The alerts expect them too.
dashboard:
  enabled: false
  namespace: ""    # default: the release's
  labels: {}       # default: grafana_dashboard: "1"
  annotations: {}  # such as grafana_folder
