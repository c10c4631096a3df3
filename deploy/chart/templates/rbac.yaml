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
{{- $config := .Values.config | default dict }}
{{- $live := not (include "extender.shadow" .) }}
{{- $autoscaling := include "extender.autoscalingMode" . }}
{{- $source := ($config.load).source | default "auto" }}
{{- $learn := ($config.load).learn }}
{{- $learns := and (ne $source "none") (or (kindIs "invalid" $learn) (include "extender.isOn" $learn)) }}
{{- $rebalances := include "extender.isOn" ($config.rebalance).enabled }}
{{- $isDryRun := include "extender.isOn" ($config.rebalance).dryRun }}
{{- $ip := $config.ip | default dict }}
{{- $ipSources := kindIs "invalid" $ip.sources | ternary "auto" $ip.sources | toStrings }}
{{- $detects := has "auto" $ipSources }}
{{- $rescues := include "extender.isOn" (kindIs "invalid" $ip.evictStuckPods | ternary $detects $ip.evictStuckPods) }}
{{- $narrows := or (kindIs "invalid" ($config.webhook).unitAffinity) (include "extender.isOn" ($config.webhook).unitAffinity) }}
{{- $replacesStranded := and $narrows (include "extender.webhook" .) }}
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
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list, watch]}
  {{- if $live }}
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/binding, events], verbs: [create]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
  - {apiGroups: [scheduling.alibabacloud.com], resources: [resourcepolicies/status], verbs: [patch]}
  {{- end }}

  {{- /* Load */}}
  {{- if has $source (list "auto" "metrics-server") }}
  - {apiGroups: [metrics.k8s.io], resources: [nodes], verbs: [list]}
  {{- end }}
  {{- if has $source (list "auto" "koordinator") }}
  - {apiGroups: [slo.koordinator.sh], resources: [nodemetrics], verbs: [list]}
  {{- end }}
  {{- if or $learns $rebalances (and $rescues (not $live)) }}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  {{- end }}

  {{- /* IPs */}}
  {{- if or $detects (has "cilium" $ipSources) }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cilium-config], verbs: [list, watch]}
  - {apiGroups: [cilium.io], resources: [ciliumnodes], verbs: [list, watch]}
  {{- end }}
  {{- if or $detects (has "azure" $ipSources) }}
  - {apiGroups: [acn.azure.com], resources: [nodenetworkconfigs], verbs: [list, watch]}
  {{- end }}
  {{- if or $detects (has "events" $ipSources) (eq $autoscaling "auto") (not $live) }}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  {{- else if $rebalances }}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  {{- end }}
  {{- if and $live (include "extender.isOn" $ip.publish) }}
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  {{- end }}

  {{- /* Autoscalers */}}
  {{- if ne $autoscaling "false" }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status, autoscaler-meta]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler, karpenter-leader-election]
    verbs: [list, watch]
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  {{- end }}
  {{- if include "extender.maySteer" . }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}

  {{- /* Moving pods */}}
  {{- if or $rebalances $rescues (ne $autoscaling "false") }}
  - {apiGroups: [""], resources: [persistentvolumes], verbs: [get]}
  {{- end }}
  {{- if and $live (not $isDryRun) (or $rebalances $rescues $replacesStranded) }}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- end }}

  {{- /* For `extender doctor`, run in the pod */}}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [resourcepolicies.scheduling.alibabacloud.com]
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
