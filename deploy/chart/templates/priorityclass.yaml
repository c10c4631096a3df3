{{- with include "extender.ownPriorityClass" . }}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ . }}
  labels: {{- include "extender.labels" $ | nindent 4 }}
value: 1000000000
preemptionPolicy: Never  # or the surge replica of each upgrade could kill a workload's pod
description: Keeps the scheduler from being preempted by the pods that it places.
{{- end }}
{{- if include "extender.overcommits" . }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ .Values.schedulerName }}-batch
  labels: {{- include "extender.labels" . | nindent 4 }}
value: -1000  # below -10, Cluster Autoscaler neither adds nor keeps a node for a pod
preemptionPolicy: Never
description: The webhook gives it to Batch pods, so that they are the first to go.
{{- end }}
