{{- $name := include "extender.fullname" . }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "extender.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- if .Values.rbac.create }}
{{- $live := not (include "extender.shadow" .) }}
---
# All that the extender needs. kube-scheduler's rights come from the built-in roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "extender.labels" . | nindent 4 }}
  {{- $withdraws := and (not (include "extender.overcommits" .)) (include "extender.hasOffersLeft" .) }}
  {{- if or $withdraws (include "extender.overcommits" .) }}
  annotations: {scheduler-extender/batch: "true"}
  {{- end }}
rules:
  {{- include "extender.rules" (list . false) | nindent 2 }}
  {{- if $withdraws }}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  {{- /* For `extender doctor`, run in the pod */}}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [resourcepolicies.scheduling.alibabacloud.com, clusterresourcepolicies.scheduler-extender.local]
    verbs: [get]
  {{- if $live }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [{{ $name }}-webhook]
    verbs: [get]
  {{- end }}
{{- $roles := dict "" $name }}
{{- if $live }}
{{- $roles = merge $roles (dict "-scheduler" "system:kube-scheduler" "-volumes" "system:volume-scheduler") }}
{{- end }}
{{- range $suffix, $role := $roles }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}{{ $suffix }}
  labels: {{- include "extender.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role | quote }}}
{{ include "extender.subjects" $ }}
{{- end }}
{{- if $live }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "extender.metadata" . | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .Values.schedulerName | quote }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "extender.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "extender.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-auth-reader
  namespace: kube-system
  labels: {{- include "extender.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "extender.subjects" . }}
{{- end }}
{{- end }}
