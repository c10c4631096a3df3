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
{{ include "extender.labelsWith" (list . dict) }}
{{- end }}

{{- /* Takes the root, and labels for one object. These beat commonLabels, and ours beat both. */ -}}
{{- define "extender.labelsWith" -}}
{{- $root := index . 0 }}
{{- $ours := set (include "extender.selector" $root | fromYaml) "app.kubernetes.io/version" $root.Chart.AppVersion }}
{{- mergeOverwrite dict ($root.Values.commonLabels | default dict) (index . 1 | default dict) $ours | toYaml }}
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

{{- define "extender.overcommits" -}}
{{- if and (include "extender.isOn" ((.Values.config).overcommit).enabled) (not (include "extender.shadow" .)) }}yes{{ end }}
{{- end }}

{{- /* Overcommit is off, but nodes still offer what their last Batch pods hold. Only a role that has made offers says so. */ -}}
{{- define "extender.hasOffersLeft" -}}
{{- $role := .Release.IsUpgrade | ternary (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "extender.fullname" .)) dict }}
{{- if and (hasKey (($role.metadata).annotations | default dict) "scheduler-extender/batch") (not (include "extender.shadow" .)) }}
  {{- $found := "" }}
  {{- range (lookup "v1" "Node" "" "").items }}
    {{- if hasKey (.metadata.annotations | default dict) "scheduler-extender/batch" }}{{ $found = "yes" }}{{ end }}
  {{- end }}
  {{- $found }}
{{- end }}
{{- end }}

{{- define "extender.webhook" -}}
{{- $setsAffinity := include "extender.isOn" ((.Values.config).webhook).unitAffinity }}
{{- $isWanted := or .Values.webhook.enabled $setsAffinity (include "extender.overcommits" .) (eq (include "extender.autoscalingMode" .) "true") }}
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

{{- /* The text of extender.yaml. */ -}}
{{- define "extender.config" -}}
{{- if ne ((.Values.config).schedulerName | default .Values.schedulerName | toString) .Values.schedulerName }}
{{- fail "config.schedulerName: leave it out, and set the chart's own value schedulerName" }}
{{- end }}
{{- $fixed := dict "schedulerName" .Values.schedulerName }}
{{- $autoscaling := printf "enabled: %s" (include "extender.autoscalingMode" .) | fromYaml }}
{{- $_ := set $autoscaling "namespace" (include "extender.standInNamespace" .) }}
{{- if and (.Values.global).imageRegistry (not ((.Values.config).autoscaling).image) }}
{{- /* It is never pulled, but admission rules may allow only this registry. */}}
{{- $_ := set $autoscaling "image" (printf "%s/stand-in/never-runs:1" (trimSuffix "/" .Values.global.imageRegistry)) }}
{{- end }}
{{- $_ := set $fixed "autoscaling" $autoscaling }}
{{- with $args := .Values.kubeScheduler.pluginConfig }}
{{- $profiles := list }}
{{- range ($.Values.config).profiles | default (list (dict "schedulerName" $.Values.schedulerName)) }}
{{- $profiles = append $profiles (set (deepCopy .) "pluginConfig" (concat $args (.pluginConfig | default list))) }}
{{- end }}
{{- $_ := set $fixed "profiles" $profiles }}
{{- end }}
{{- mergeOverwrite (deepCopy (.Values.config | default dict)) $fixed | toYaml }}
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

{{- /* The labels that the ServiceMonitor gives to this release's series, as PromQL. */ -}}
{{- define "extender.series" -}}
{{ printf "namespace=%q,service=%q" .Release.Namespace (include "extender.fullname" .) }}
{{- end }}
