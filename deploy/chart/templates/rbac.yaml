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
{{- $load := (.Values.config).load | default dict }}
{{- $source := $load.source | default "auto" }}
{{- $learns := and (ne $source "none") (or (kindIs "invalid" $load.learn) (include "extender.isOn" $load.learn)) }}
{{- $rebalance := (.Values.config).rebalance | default dict }}
{{- $rebalances := include "extender.isOn" $rebalance.enabled }}
{{- $ip := (.Values.config).ip | default dict }}
{{- $ipSources := ternary (list $ip.sources) ($ip.sources | default (list "auto")) (kindIs "string" $ip.sources) }}
{{- $detects := has "auto" $ipSources }}
{{- $evicts := or $rebalances (include "extender.isOn" $ip.evictStuckPods) (and $detects (kindIs "invalid" $ip.evictStuckPods)) }}
---
# All that the extender needs. kube-scheduler's rights come from the built-in roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "extender.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, namespaces, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [scheduling.alibabacloud.com], resources: [resourcepolicies], verbs: [list, watch]}
  - {apiGroups: [data.fluid.io], resources: [datasets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csistoragecapacities], verbs: [list, watch]}
  # Whether an autoscaler runs.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler, karpenter-leader-election]
    verbs: [list, watch]
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [list, watch]}
  {{- if $live }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [scheduling.alibabacloud.com], resources: [resourcepolicies/status], verbs: [patch]}
  {{- end }}
  {{- if has $source (list "auto" "metrics-server") }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
  {{- end }}
  {{- if has $source (list "auto" "koordinator") }}
  - {apiGroups: [slo.koordinator.sh], resources: [nodemetrics], verbs: [list]}
  {{- end }}
  {{- if or $learns $rebalances (and $evicts (not $live)) }}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  {{- end }}
  {{- if or $detects (has "cilium" $ipSources) }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cilium-config], verbs: [list, watch]}
  - {apiGroups: [cilium.io], resources: [ciliumnodes], verbs: [list, watch]}
  {{- end }}
  {{- if or $detects (has "azure" $ipSources) }}
  - {apiGroups: [acn.azure.com], resources: [nodenetworkconfigs], verbs: [list, watch]}
  {{- end }}
  {{- if or $detects (has "events" $ipSources) (not $live) }}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- else if $rebalances }}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- end }}
  {{- if and $live (include "extender.isOn" $ip.publish) }}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}
  {{- if $evicts }}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  {{- if and $live (not (include "extender.isOn" $rebalance.dryRun)) }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}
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
