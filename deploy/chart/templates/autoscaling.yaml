{{- if include "extender.maySteer" . }}
{{- $name := printf "%s-autoscaling" (include "extender.fullname" .) }}
{{- $namespace := include "extender.standInNamespace" . }}
{{- $owner := printf "%s-stand-ins" .Values.schedulerName }}
# Owns the stand-ins, so that they go when it does.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $owner }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
rules:
  {{- include "extender.rules" (list . true) | nindent 2 }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $owner }}], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "extender.subjects" . }}
{{- end }}
{{- end }}
