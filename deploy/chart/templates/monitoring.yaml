apiVersion: v1
kind: Service
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a replica's metrics matter most when it is not ready
  selector: {{- include "extender.selector" . | nindent 4 }}
  ports: [{name: status, port: {{ (include "extender.ports" . | fromYaml).status }}, targetPort: status}]
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "extender.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "extender.selector" . | nindent 6 }}
  endpoints: [{port: status, interval: {{ .Values.serviceMonitor.interval }}}]
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $ours := include "extender.series" . }}
{{- $shadow := include "extender.shadow" . }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "extender.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: scheduler-extender
      rules:
        {{- if $shadow }}
        - alert: ExtenderShadowNotReady
          expr: absent(extender_ready{ {{- $ours -}} } == 1)
          for: 15m
          labels: {severity: info}
          annotations: {summary: "Shadow mode is not judging bindings. Scheduling is not affected."}
        {{- else }}
        - alert: ExtenderHasNoReadyLeader
          expr: absent(extender_leader{ {{- $ours -}} } * extender_ready{ {{- $ours -}} } == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica is both leader and ready, so pods of this scheduler stay Pending."}
        - alert: ExtenderReplicaNotReady
          expr: extender_ready{ {{- $ours -}} } == 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "A replica's caches are not current; its /readyz says which."}
        - alert: ExtenderKeepsPodsPending
          expr: max(extender_longest_refusal_seconds{ {{- $ours -}} }) > 1200
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "The extender has refused a pod every node for over 20 minutes; `extender explain` says why."}
        - alert: ExtenderFilterSlow
          expr: histogram_quantile(0.5, sum by (le) (rate(extender_verb_duration_seconds_bucket{ {{- $ours }},verb="filter"}[5m]))) > 0.05
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Half of the filter calls take more than 50 ms."}
        - alert: ExtenderWritesFailing
          expr: sum(rate(extender_writes_total{ {{- $ours }},result="failed",purpose!="eviction"}[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Writes to the API server keep failing; the log names the cause."}
        {{- end }}
        - alert: ExtenderSourceDown
          expr: min by (resource) (extender_source_up{ {{- $ours -}} }) == 0
          for: 10m
          labels: {severity: warning}
          {{- if $shadow }}
          annotations: {summary: "A kind of object cannot be read, so the pods that depend on it may be misjudged."}
          {{- else }}
          annotations: {summary: "A kind of object cannot be read, so the pods that depend on it wait."}
          {{- end }}
        - alert: ExtenderTaskFailing
          expr: sum(increase(extender_task_restarts_total{ {{- $ours -}} }[15m])) > 0
          labels: {severity: warning}
          annotations: {summary: "A background task failed and was started again; the log has the traceback."}
        - alert: ExtenderSeesBrokenObjects
          expr: max(extender_broken_objects{ {{- $ours -}} }) > 0
          for: 30m
          labels: {severity: info}
          annotations: {summary: "A policy or an annotation is being ignored; the log names it."}
        - alert: ExtenderSeesPodsWithoutIp
          expr: max(extender_pods_without_ip{ {{- $ours -}} }) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "Bound pods keep failing to get an IP; a subnet has probably run out."}
        {{- if and (include "extender.maySteer" .) (include "extender.webhook" .) }}
        - alert: ExtenderCannotHidePods
          expr: max(extender_status_webhook_missing{ {{- $ours -}} }) == 1
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "The API server does not reach /mutate-status, so autoscalers may grow the wrong pool."}
        {{- end }}
        {{- if ne (((.Values.config).load).source | default "") "none" }}
        - alert: ExtenderLacksLoadReadings
          expr: extender_nodes_with_fresh_load{ {{- $ours -}} } < extender_nodes{ {{- $ours -}} } / 2
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "Most nodes have no fresh reading, and are ranked by requests."}
        {{- end }}
{{- end }}
