{{- define "extender.name" -}}
{{ default .Chart.Name .Values.nameOverride | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "extender.fullname" -}}
{{- $name := include "extender.name" . }}
{{- $joined := ternary .Release.Name (printf "%s-%s" .Release.Name $name) (contains $name .Release.Name) }}
{{- default $joined .Values.fullnameOverride | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "extender.selector" -}}
app.kubernetes.io/name: {{ include "extender.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "extender.labels" -}}
{{ include "extender.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "extender.metadata" -}}
name: {{ include "extender.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "extender.labels" . | nindent 2 }}
{{- end }}

{{- define "extender.serviceAccount" -}}
{{- if .Values.serviceAccount.create }}
{{- default (include "extender.fullname" .) .Values.serviceAccount.name }}
{{- else }}
{{- required "serviceAccount.name is required when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{- /* Empty if the chart makes none. `helm upgrade --reuse-values` may leave the values out. */ -}}
{{- define "extender.ownPriorityClass" -}}
{{- $isWanted := dig "create" true (.Values.priorityClass | default dict) }}
{{- if and $isWanted (not .Values.priorityClassName) (not (include "extender.shadow" .)) }}
{{- include "extender.fullname" . }}
{{- end }}
{{- end }}

{{- define "extender.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "extender.serviceAccount" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "extender.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "extender.podSecurity" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- /* "true", "false" or "auto". It can be set in two places: a true in either wins, and then a false. */ -}}
{{- define "extender.autoscalingMode" -}}
{{- $modes := list }}
{{- range list (.Values.autoscaling).enabled ((.Values.config).autoscaling).enabled }}
  {{- if include "extender.isOn" . }}
    {{- $modes = prepend $modes "true" }}
  {{- else if not (or (kindIs "invalid" .) (eq (toString . | lower) "auto")) }}
    {{- $modes = append $modes "false" }}
  {{- end }}
{{- end }}
{{- first $modes | default "auto" }}
{{- end }}

{{- /* These are empty for "no". */ -}}
{{- define "extender.shadow" -}}
{{- if (.Values.shadow).enabled }}yes{{ end }}
{{- end }}

{{- define "extender.maySteer" -}}
{{- if and (ne (include "extender.autoscalingMode" .) "false") (not (include "extender.shadow" .)) }}yes{{ end }}
{{- end }}

{{- define "extender.webhook" -}}
{{- $setsAffinity := include "extender.isOn" ((.Values.config).webhook).unitAffinity }}
{{- $isWanted := or .Values.webhook.enabled $setsAffinity (eq (include "extender.autoscalingMode" .) "true") }}
{{- if and $isWanted (not (include "extender.shadow" .)) }}yes{{ end }}
{{- end }}

{{- define "extender.onGke" -}}
{{- /* Argo CD drops the version's suffix. */}}
{{- if or (contains "-gke." .Capabilities.KubeVersion.Version) (.Capabilities.APIVersions.Has "networking.gke.io/v1") }}yes{{ end }}
{{- end }}

{{- /* Takes a switch of the config, which the service also reads from text such as "false" or "on". */ -}}
{{- define "extender.isOn" -}}
{{- if has (toString . | lower) (list "true" "t" "yes" "y" "on" "1") }}yes{{ end }}
{{- end }}

{{- define "extender.standInNamespace" -}}
{{ ((.Values.config).autoscaling).namespace | default .Release.Namespace }}
{{- end }}

{{- define "extender.webhookSecret" -}}
{{ .Values.webhook.existingSecret | default (printf "%s-webhook" (include "extender.fullname" .)) }}
{{- end }}

{{- define "extender.webhookClient" -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: Ignore
clientConfig:
  service: {name: {{ .name }}, namespace: {{ .namespace | quote }}, path: {{ .path }}}
  {{- with .caBundle }}
  caBundle: {{ . }}
  {{- end }}
{{- end }}

{{- /* Managed clusters add a suffix, such as -eks-1a2b3c, and Argo CD may drop the patch. No image is tagged so. */ -}}
{{- define "extender.schedulerTag" -}}
{{- $cluster := semver (regexFind "[0-9]+(\\.[0-9]+)+" .Capabilities.KubeVersion.Version) }}
{{- .Values.kubeScheduler.image.tag | default (printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch) }}
{{- end }}

{{- /* Only /readyz fails while kube-scheduler cannot sync, but it came with 1.31. */ -}}
{{- define "extender.schedulerReadiness" -}}
{{- $version := regexFind "^v?1\\.[0-9]+" (include "extender.schedulerTag" .) }}
{{- $version = $version | default (regexFind "[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version) }}
{{- ternary "/readyz" "/healthz" (semverCompare ">=1.31" $version) }}
{{- end }}

{{- /* The labels that the ServiceMonitor gives to this release's series, as PromQL. */ -}}
{{- define "extender.series" -}}
{{ printf "namespace=%q,service=%q" .Release.Namespace (include "extender.fullname" .) }}
{{- end }}
