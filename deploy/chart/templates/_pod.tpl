{{- /* The parts of our pods. Their defaults are here, as `helm upgrade --reuse-values` brings none for a new value. */ -}}

{{- /* Takes defaults as YAML, and the user's changes. A null takes a key away. */ -}}
{{- define "extender.overlaid" -}}
{{- $changes := index . 1 | default dict }}
{{- $result := mergeOverwrite (index . 0 | fromYaml) (deepCopy $changes) }}
{{- range $key, $value := $changes }}
  {{- if kindIs "invalid" $value }}{{ $_ := unset $result $key }}{{ end }}
{{- end }}
{{- toYaml $result }}
{{- end }}

{{- define "extender.containerSecurity" -}}
{{- $defaults := "{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}" -}}
securityContext: {{- include "extender.overlaid" (list $defaults .Values.securityContext) | nindent 2 }}
{{- end }}

{{- define "extender.podSecurity" -}}
{{- $defaults := "{runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}" -}}
securityContext: {{- include "extender.overlaid" (list $defaults .Values.podSecurityContext) | nindent 2 }}
{{- end }}

{{- /* Takes the root, an image's values, and its default tag, which a digest replaces. */ -}}
{{- define "extender.image" -}}
{{- $image := index . 1 }}
{{- $name := $image.repository }}
{{- if regexMatch "[:@][^/]*$" $name }}{{ fail (printf "the repository %s has a tag or digest; set that apart" $name) }}{{ end }}
{{- with ((index . 0).Values.global).imageRegistry }}
  {{- $name = printf "%s/%s" (trimSuffix "/" .) (regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" $name "") }}
{{- end }}
{{- $tag := $image.tag | default (empty $image.digest | ternary (index . 2) "") }}
{{- if kindIs "float64" $tag }}{{ $tag = int64 $tag }}{{ end -}}
image: "{{ $name }}{{ with $tag }}:{{ . }}{{ end }}{{ with $image.digest }}@{{ . }}{{ end }}"
imagePullPolicy: {{ $image.pullPolicy }}
{{- end }}

{{- /* What each container of our own image has. */ -}}
{{- define "extender.container" -}}
{{ include "extender.image" (list . .Values.image .Chart.AppVersion) }}
{{- with .Values.extraEnv }}
env: {{- toYaml . | nindent 2 }}
{{- end }}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{ include "extender.containerSecurity" . }}
{{- end }}

{{- /* Takes a hook's name. Not our selector, or the Services and the disruption budget would count its pod. */ -}}
{{- define "extender.hookSelector" -}}
app.kubernetes.io/name: {{ . | quote }}
scheduler-extender/ignore: "true"
{{- end }}

{{- /* What the pod of each hook has. Our scheduler and our PriorityClass may not be there when it runs. */ -}}
{{- define "extender.hookPod" -}}
schedulerName: default-scheduler
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
{{ include "extender.podSecurity" . }}
{{- end }}

{{- /* Managed clusters add a suffix, such as -eks-1a2b3c, and Argo CD may drop the patch. No image is tagged so. */ -}}
{{- define "extender.clusterTag" -}}
{{- $cluster := semver (regexFind "[0-9]+(\\.[0-9]+)+" .Capabilities.KubeVersion.Version) }}
{{- printf "v%d.%d.%d" $cluster.Major $cluster.Minor $cluster.Patch }}
{{- end }}

{{- /* Only /readyz fails while kube-scheduler cannot sync, but it came with 1.31. */ -}}
{{- define "extender.schedulerReadiness" -}}
{{- $version := regexFind "^v?1\\.[0-9]+" (toString .Values.kubeScheduler.image.tag) }}
{{- ternary "/readyz" "/healthz" (semverCompare ">=1.31" ($version | default (include "extender.clusterTag" .))) }}
{{- end }}

{{- /* Takes the values that may hold a probe, its key, its request, and its default timing. */ -}}
{{- define "extender.probe" -}}
{{- $defaults := printf "{httpGet: {%s}, timeoutSeconds: 5, %s}" (index . 2) (index . 3) -}}
{{ index . 1 }}: {{- include "extender.overlaid" (list $defaults (get (index . 0) (index . 1))) | nindent 2 }}
{{- end }}

{{- /* As YAML. */ -}}
{{- define "extender.ports" -}}
{{- $ports := dict "verbs" 8888 "status" 8889 "kubeScheduler" 10259 "webhook" 8443 }}
{{- if .Values.hostNetwork }}
  {{- /* A control-plane node's own kube-scheduler has 10259. */}}
  {{- $_ := set $ports "kubeScheduler" 8890 }}
{{- else if include "extender.onGke" . }}
  {{- /* The firewall of a private cluster lets the API server reach only 443 and the kubelet's port. */}}
  {{- $_ := set $ports "webhook" 10250 }}
{{- end }}
{{- range $name, $port := merge (dict "webhook" .Values.webhook.port) (.Values.ports | default dict) }}
  {{- with $port }}{{ $_ := set $ports $name (int .) }}{{ end }}
{{- end }}
{{- if lt (values $ports | uniq | len) (len $ports) }}
  {{- fail (printf "ports, webhook.port: expected four different ports, got %s" (toJson $ports)) }}
{{- end }}
{{- toYaml $ports }}
{{- end }}

{{- /* On the node's loopback any of its processes could call /bind, so there the verbs need a client certificate. */ -}}
{{- define "extender.verbsUseTls" -}}
{{- if and .Values.hostNetwork (not (include "extender.shadow" .)) }}yes{{ end }}
{{- end }}

{{- /* The API server's address is not known here, so by default all is let out. */ -}}
{{- define "extender.egress" -}}
egress: {{- .Values.networkPolicy.egress | default (list dict) | toYaml | nindent 2 }}
{{- end }}
