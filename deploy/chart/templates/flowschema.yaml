{{- /* The built-in priority levels of the default scheduler. GKE has refused levels that it does not know. */ -}}
{{- if and (dig "create" true (.Values.flowSchema | default dict)) (not (include "extender.shadow" .)) }}
{{- $account := dict "name" (include "extender.serviceAccount" .) "namespace" .Release.Namespace }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "extender.fullname" . }}-lease
  labels: {{- include "extender.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: leader-election}  # so that a renewal never queues behind our own bindings
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {{ toJson $account }}}]
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          verbs: [get, create, update]
          namespaces: [{{ .Release.Namespace | quote }}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ include "extender.fullname" . }}
  labels: {{- include "extender.labels" . | nindent 4 }}
spec:
  priorityLevelConfiguration: {name: workload-high}
  matchingPrecedence: 850  # ahead of the built-in schemas for all service accounts, at 900 and 9000
  distinguisherMethod: {type: ByNamespace}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {{ toJson $account }}}]
      resourceRules:
        - {apiGroups: ["*"], resources: ["*"], verbs: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
