{{- /* Runs after an uninstall, or an upgrade that switches a feature off: by then the extender has lost its rights. */ -}}
{{- $steers := include "extender.maySteer" . }}
{{- $shadow := include "extender.shadow" . }}
{{- $publishes := and (include "extender.isOn" ((.Values.config).ip).publish) (not $shadow) }}
{{- $consolidates := and (include "extender.isOn" (((.Values.config).rebalance).consolidate).enabled) (not $shadow) }}
{{- $jobs := list }}
{{- if not $shadow }}
  {{- $jobs = append $jobs (dict "hook" "post-delete" "name" "clean-up" "standIns" (include "extender.standInNamespace" .) "pods" true) }}
{{- else }}
  {{- /* Helm runs the hooks of the revision that it rolls back to, and the one before may have been live. */}}
  {{- $jobs = append $jobs (dict "hook" "post-rollback" "name" "clean-up" "standIns" .Release.Namespace "pods" true) }}
{{- end }}
{{- $installed := dict }}
{{- if and .Release.IsUpgrade .Values.rbac.create }}
  {{- $installed = (lookup "v1" "ConfigMap" .Release.Namespace (include "extender.fullname" .)).data | default dict }}
{{- end }}
{{- if hasKey $installed "scheduler.yaml" }}
  {{- $was := get $installed "extender.yaml" | fromYaml }}
  {{- $stopsSteering := and ($was.autoscaling).enabled (not $steers) }}
  {{- $stopsPublishing := and (include "extender.isOn" ($was.ip).publish) (not $publishes) }}
  {{- $stopsConsolidating := and (include "extender.isOn" (($was.rebalance).consolidate).enabled) (not $consolidates) }}
  {{- if or $stopsSteering $stopsPublishing $stopsConsolidating $shadow }}
    {{- $job := dict "hook" "post-upgrade" "name" "switch-off" "keepsAutoscaling" $steers "keepsConditions" $publishes "keepsConsolidation" $consolidates "pods" $shadow }}
    {{- $jobs = append $jobs (set $job "standIns" (($was.autoscaling).namespace | default .Release.Namespace)) }}
  {{- end }}
{{- end }}

{{- range $job := .Values.rbac.create | ternary $jobs list }}
{{- with $ }}
{{- $name := printf "%s-%s" (include "extender.fullname" .) $job.name }}
{{- $removal := "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $annotations := dict "helm.sh/hook" $job.hook "helm.sh/hook-delete-policy" $removal }}
{{- $metadata := dict "name" $name "labels" (include "extender.labels" . | fromYaml) "annotations" $annotations }}
{{- $own := include "extender.hookSelector" $name | fromYaml }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, patch]}
  {{- if (.Values.config).rebalance }}
  # Where OwnerReferencesPermissionEnforcement is on, it takes this to give a pod back to its ReplicaSet.
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  {{- end }}
  - {apiGroups: [""], resources: [pods/status, nodes/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ $job.standIns | quote }}
rules: [{apiGroups: [""], resources: [pods], verbs: [delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ $job.standIns | quote }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
{{- if (.Values.networkPolicy).enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  podSelector: {matchLabels: {{ toJson $own }}}
  policyTypes: [Ingress, Egress]
  {{- include "extender.egress" . | nindent 2 }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $annotations | toYaml | nindent 4 }}
spec:
  activeDeadlineSeconds: 180  # a pod whose image cannot be pulled never fails, and Helm waits for it
  template:
    metadata:
      labels: {{- merge dict $own $metadata.labels | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      {{- include "extender.hookPod" . | nindent 6 }}
      containers:
        - name: clean-up
          {{- include "extender.container" . | nindent 10 }}
          args:
            - clean-up
            - --scheduler-name={{ .Values.schedulerName }}
            - --namespace={{ $job.standIns }}
            {{- if $job.pods }}
            - --pods
            {{- end }}
            {{- if $job.keepsAutoscaling }}
            - --keep-autoscaling
            {{- end }}
            {{- if and (eq $job.hook "post-upgrade") (include "extender.overcommits" .) }}
            - --keep-overcommit
            {{- end }}
            {{- if $job.keepsConditions }}
            - --keep-conditions
            {{- end }}
            {{- if $job.keepsConsolidation }}
            - --keep-consolidation
            {{- end }}
          volumeMounts: [{name: kernels, mountPath: /tmp}]
      volumes: [{name: kernels, emptyDir: {}}]
{{- end }}
{{- end }}
