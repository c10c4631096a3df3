# A scenario that shows the keys. Run it with `extender simulate docs/scenario.yaml`.
# Every key is optional, but there must be a node. The limits are 20,000 nodes, 2,000,000 pods and 50,000 readings.
# Deployments, StatefulSets and Jobs in --cluster files become workloads too, and events can name them.
apiVersion: scheduler-extender/v1alpha1
kind: Scenario
description: A day of the shop
duration: 24h                          # default 1h
hotAbove: 65                           # percent of a node's CPU
memoryHotAbove: 90                     # and of its memory
readings: {interval: 1m, delay: 30s}   # how often load is read, and how late it arrives
config: {load: {window: 5m}}           # the extender's; --config replaces it
existingPods: keep                     # pods in --cluster files stay put; `reschedule` replays them first
usage: {cpu: 50, memory: 60}           # for workloads with no usage key; it is never merged with their own

# A model of Cluster Autoscaler acts every ten seconds, in every column. It grows the cheapest pool that takes a waiting
# pod, and removes a node that is under half requested if its pods fit elsewhere. It never swaps a node for a cheaper
# one. An outOfStock event keeps a pool from growing.
autoscaler: {startsIn: 2m, unneededFor: 10m}

pools:                                 # nodes are named own-1, own-2, and labelled pool=own
  - name: own
    size: 6
    cpu: 16                            # default 8
    memory: 64Gi                       # default 32Gi
    maxPods: 110
    extra: {nvidia.com/gpu: 1}
    ips: 40                            # default: no limit
    zone: [a, b]                       # taken in turn
    region: north
    labels: {disk: ssd}
    taints: ["dedicated=shop:NoSchedule"]
  - {name: cloud, size: 4, minSize: 0, maxSize: 10, price: 0.8}   # with maxSize, it is autoscaled
  - {name: burst, virtual: true, cpu: 500, memory: 2Ti, maxPods: 1000, price: 0.09}   # has the virtual node's taint

datasets:
  - {name: catalog, nodes: [own-1, own-3]}   # where the cache workers are

policies:                              # a name and the fields of a spec, or a whole manifest
  - name: web
    selector: {app: web}
    units: [{nodeSelector: {pool: own}}, {nodeSelector: {pool: cloud}}, {resource: eci}]

workloads:
  - name: web                          # its pods are labelled app=web
    kind: Deployment                   # or StatefulSet; or Job, whose finished pods are not replaced
    namespace: default
    replicas: 30
    requests: {cpu: 1, memory: 2Gi}
    limits: {cpu: 2}
    labels: {tier: front}              # with config.overcommit.enabled, koordinator.sh/qosClass: BE makes Batch pods
    nodeSelector: {}
    tolerations: [dedicated, virtual-kubelet.io/provider]   # keys, or whole tolerations
    datasets: [catalog]
    copies: 1                          # so many workloads like this one
    start: 0s
    rampUp: 10m                        # the first replicas arrive spread over this time
    lifetime: 6h                       # the mean; by default pods stay
    rollEvery: 12h                     # the mean time between rollouts, from 1m; by default none
    rollStrategy: RollingUpdate        # 25% surge and unavailable, a step every 30s; or Recreate
    # Percentages are of a pod's limit, or else of its request; `of: {cpu: 4, memory: 8Gi}` names other amounts. Pods'
    # CPU differs by about `spread`, and swings by up to `swing` over `period`. With `shared`, replicas behave alike.
    # `{traces: usage.csv, match: web_}` gives each pod a recorded trace whose name starts so, and with `shared` all
    # from one job, named <job>_<n>. The path is relative to this file. It holds UTF-8 CSV or TSV, gzipped if it ends in
    # .gz, with the columns trace, minute, cpu_percent and memory_percent, and at most 10,000,000 rows. A gap holds the
    # last reading, and the recording repeats when it ends.
    usage: {cpu: 40, spread: 30, swing: 20, period: 6h, shared: false}
  - apiVersion: apps/v1                # an ordinary manifest, with any of the last seven keys beside it
    kind: Deployment
    metadata: {name: api}
    spec:
      replicas: 8
      template:
        spec: {containers: [{name: main, resources: {requests: {cpu: 500m}}}]}
    lifetime: 2h

events:                                # `for` ends any event but scale and rollout; without it, the effect stays
  - {at: 2h, scale: {workload: web, replicas: 120}}
  - {at: 3h, burst: {workload: api, pods: 40}, for: 20m}
  - {at: 3h30m, rollout: {workload: web}}
  - {at: 4h, loseNodes: {pool: own, count: 2}, for: 1h}
  # With `announced: false`, the node reports nothing, and the extender must learn from the pods that fail to start.
  - {at: 5h, exhaustIps: {nodes: [cloud-1], announced: true}, for: 30m}
  - {at: 6h, outOfStock: {pool: burst, class: "*", announced: true}, for: 30m}
