# The rows of the Grafana dashboard; templates/dashboard.yaml lays them out. $ours selects this release's series.
# A panel's queries are keyed by their legend. Each replica caches the whole cluster, so gauges take the maximum.
- title: Health
  panels:
    - title: Replicas
      about: Pods are placed only while one replica is both leader and ready. Shadow mode needs only a ready one.
      queries:
        ready: sum(extender_ready{$ours})
        leader and ready: sum(extender_leader{$ours} * extender_ready{$ours})
    - title: Nodes
      about: Nodes without a fresh load reading are ranked by their requests.
      queries:
        all: max(extender_nodes{$ours})
        with a fresh reading: max(extender_nodes_with_fresh_load{$ours})
    - title: Faults
      about: The log names each of these.
      queries:
        unreadable sources: max(sum by (instance) (1 - extender_source_up{$ours}))
        broken objects: max(extender_broken_objects{$ours})
        task restarts: sum(increase(extender_task_restarts_total{$ours}[$__rate_interval]))
    - title: Age of the caches
      about: Up to api.watchTimeout is normal. A cache older than api.staleAfter is not used.
      unit: s
      queries:
        "{{resource}}": max by (resource) (extender_cache_age_seconds{$ours})
    - title: Background writes
      about: Labels, deletion costs, statuses, events and evictions.
      unit: ops
      queries:
        "{{purpose}} {{result}}": sum by (purpose, result) (rate(extender_writes_total{$ours}[$__rate_interval]))
    - title: Backlog
      about: Writes that wait, and pods that passed filter and are not yet seen bound.
      queries:
        writes: sum(extender_write_backlog{$ours})
        claims: sum(extender_open_claims{$ours})

- title: Shadow mode
  panels:
    - title: Bindings judged
      about: In the time range, whether we would have picked the same node (agreed), allowed it, or refused it.
      total: true
      queries:
        "{{result}}": sum by (result) (increase(extender_shadow_placements_total{$ours}[$__range]))
    - title: Why we would have refused
      about: Bindings in the time range, by the rule that refuses the node.
      total: true
      queries:
        "{{rule}}": sum by (rule) (increase(extender_shadow_refusals_total{$ours}[$__range]))
    - title: What came of them
      about: The share of bindings after which the node ran hot, or the pod got no IP, by how we had judged them.
      total: true
      unit: percentunit
      queries:
        "{{result}}, then {{outcome}}": >-
          sum by (result, outcome) (increase(extender_shadow_outcomes_total{$ours}[$__range]))
          / on (result) group_left ()
          (sum by (result) (increase(extender_shadow_placements_total{$ours}[$__range])) > 0)

- title: Scheduling
  panels:
    - title: Pods
      about: Filter refuses a pod when no node passes. The pod stays Pending, and is tried again.
      unit: ops
      queries:
        "filter: {{result}}": sum by (result) (rate(extender_decisions_total{$ours}[$__rate_interval]))
        "bind: {{result}}": sum by (result) (rate(extender_binds_total{$ours}[$__rate_interval]))
        "webhook: {{result}}": sum by (result) (rate(extender_admissions_total{$ours}[$__rate_interval]))
    - title: Pods that we keep Pending
      about: Our filter last refused them every node that kube-scheduler offered. `extender explain` says why.
      queries:
        pods: max(extender_refused_pods{$ours})
        longest wait, in minutes: max(extender_longest_refusal_seconds{$ours}) / 60
    - title: Nodes refused, by rule
      about: One filter call can refuse many nodes.
      unit: ops
      queries:
        "{{rule}}": sum by (rule) (rate(extender_refusals_total{$ours}[$__rate_interval])) > 0
    - title: Time to answer
      about: Filter includes the wait for other pods' claims, and bind the call to the API server.
      unit: s
      queries:
        "{{verb}}, median": >-
          histogram_quantile(0.5,
          sum by (verb, le) (rate(extender_verb_duration_seconds_bucket{$ours}[$__rate_interval])))
        "{{verb}}, 99th percentile": >-
          histogram_quantile(0.99,
          sum by (verb, le) (rate(extender_verb_duration_seconds_bucket{$ours}[$__rate_interval])))

- title: IPs
  panels:
    - title: Nodes with an IP limit
      about: By the source that sets each node's strictest limit.
      queries:
        "{{source}}": count by (source) (max by (node, source) (extender_node_ip_limit{$ours}))
    - title: Pods without an IP
      about: Bound pods that keep failing to get one. They are found by their events.
      queries:
        stuck: max(extender_pods_without_ip{$ours})

- title: Moves
  panels:
    - title: Under way
      about: Pods that still serve while their replacement starts, and nodes that consolidation has closed.
      queries:
        open moves: max(extender_open_moves{$ours})
        nodes being emptied: max(extender_emptying_nodes{$ours})
    - title: Replacements
      about: In the time range. The event MoveUndone says why a pod was given back.
      total: true
      queries:
        "{{strategy}} {{result}}": sum by (strategy, result) (increase(extender_replacements_total{$ours}[$__range]))
    - title: Verdicts on nodes
      about: In the time range. The node's event, or `extender explain --node`, names the pods that hold it.
      total: true
      queries:
        "{{reason}}": sum by (reason) (increase(extender_node_verdicts_total{$ours}[$__range]))
    - title: Evictions
      about: In the time range. A dry run, as in shadow mode, counts what it would have evicted.
      total: true
      queries:
        "{{strategy}} {{result}}": sum by (strategy, result) (increase(extender_evictions_total{$ours}[$__range]))

- title: ResourcePolicies
  panels:
    - title: Pods in each unit
      about: With the unit's cap, if it has one.
      queries:
        "{{policy}} unit {{unit}}": max by (policy, unit) (extender_unit_pods{$ours})
        "{{policy}} unit {{unit}}, cap": max by (policy, unit) (extender_unit_cap{$ours})
    - title: Pods that wait
      about: By the first unit that has a seat for them, or none.
      queries:
        "{{policy}} unit {{unit}}": max by (policy, unit) (extender_unit_waiting_pods{$ours})
    - title: Autoscaling
      about: For how many pods each unit is asked to grow, and how often a unit did not grow.
      queries:
        "{{policy}} unit {{unit}}": max by (policy, unit) (extender_stand_ins{$ours})
        "setbacks: {{cause}}": sum by (cause) (increase(extender_growth_setbacks_total{$ours}[$__rate_interval]))

- title: Money
  panels:
    - title: Cost a month
      about: In the currency of `prices`. Idle is the CPU and memory that nothing uses. An estimate goes by default rates.
      queries:
        "all nodes (estimate: {{estimate}})": max by (estimate) (extender_cost_per_month{$ours})
        "idle (estimate: {{estimate}})": max by (estimate) (extender_idle_cost_per_month{$ours})
    - title: Share on spot
      about: Of the nodes' cores.
      unit: percentunit
      queries:
        spot: max(extender_spot_ratio{$ours})
