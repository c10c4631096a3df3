{{- if and (.Values.agent).enabled (not (include "extender.shadow" .)) }}
{{- $name := printf "%s-agent" (include "extender.fullname" .) }}
{{- $namespace := .Values.agent.namespace | default (printf "%s-agent" (trunc 57 .Release.Namespace)) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "agent.namespace: expected another than the release's, as it must admit a host mount" }}
{{- end }}
{{- $labels := include "extender.labels" . | fromYaml }}
{{- $own := merge (dict "scheduler-extender/agent" "true") (include "extender.hookSelector" $name | fromYaml) }}
{{- $metadata := dict "name" $name "labels" (merge dict $own $labels) }}
{{- if dig "createNamespace" true .Values.agent }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace | quote }}
  labels: {{- include "extender.labelsWith" (list . (dict "pod-security.kubernetes.io/enforce" "privileged")) | nindent 4 }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ $namespace | quote }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [slo-controller-config, ack-slo-config, ack-slo-pod-config]
    verbs: [list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [nodeslos.slo.koordinator.sh]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace | quote }}}]
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- toYaml $metadata | nindent 2 }}
  namespace: {{ $namespace | quote }}
spec:
  selector: {matchLabels: {{ toJson $own }}}
  # An agent is not ready on a node that it cannot serve, which must hold up neither a rollout nor Helm.
  updateStrategy: {rollingUpdate: {maxUnavailable: 100%}}
  template:
    metadata:
      labels: {{- merge dict $metadata.labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- with .Values.priorityClassName | default (include "extender.ownPriorityClass" .) }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      nodeSelector: {{- merge dict (.Values.agent.nodeSelector | default dict) (dict "kubernetes.io/os" "linux") | toYaml | nindent 8 }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
      tolerations: [{operator: Exists}]
      enableServiceLinks: false
      containers:
        - name: agent
          {{- include "extender.image" (list . .Values.image .Chart.AppVersion) | nindent 10 }}
          args: [agent, --node=$(NODE), --cgroups=/cgroups, --report=/dev/shm/report, --log-level={{ .Values.logLevel }}]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- /* A small request for CPU gives the same weight as none, and would keep it off a full node. */}}
          {{- $resources := "{requests: {cpu: '0', memory: 64Mi}, limits: {memory: 128Mi}}" }}
          resources: {{- include "extender.overlaid" (list $resources .Values.agent.resources) | nindent 12 }}
          # Root owns the cgroups' files, so it takes no capability.
          {{- $security := "{runAsUser: 0, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}" }}
          securityContext: {{- include "extender.overlaid" (list $security .Values.agent.securityContext) | nindent 12 }}
          # The kubelet puts what a failed probe prints into an event, so the agent needs no right to write one.
          readinessProbe:
            exec: {command: [sh, -c, "cat /dev/shm/report && test ! -s /dev/shm/report"]}
            periodSeconds: 30
            timeoutSeconds: 20
          volumeMounts: [{name: cgroups, mountPath: /cgroups}]
      # The name of the kubepods cgroup differs from node to node, so its parent is mounted.
      volumes: [{name: cgroups, hostPath: {path: /sys/fs/cgroup, type: Directory}}]
{{- end }}
