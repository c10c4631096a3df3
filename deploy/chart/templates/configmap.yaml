{{- /* A test holds scheduler.yaml equal to what `extender scheduler-config` prints. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "extender.metadata" . | nindent 2 }}
    scheduler-extender/config: "true"  # by which the commands find it
data:
  extender.yaml: |
    {{- include "extender.config" . | nindent 4 }}
  {{- if not (include "extender.shadow" .) }}
  {{- $theirs := .Values.kubeScheduler.pluginConfig }}
  {{- $ours := dict "name" "DefaultPreemption" "args" (dict "minCandidateNodesPercentage" 100) }}
  {{- $merged := dict $ours.name $ours }}
  {{- range $theirs }}
  {{- $_ := mergeOverwrite $merged (dict .name (deepCopy .)) }}
  {{- end }}
  scheduler.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    clientConnection: {qps: 200, burst: 400}
    leaderElection:
      leaderElect: true
      resourceName: {{ .Values.schedulerName | quote }}
      resourceNamespace: {{ .Release.Namespace | quote }}
    percentageOfNodesToScore: 100
    profiles:
      - schedulerName: {{ .Values.schedulerName | quote }}
        percentageOfNodesToScore: 100
        pluginConfig:
          {{- range $merged }}
          {{- list . | toYaml | nindent 10 }}
          {{- end }}
      - schedulerName: {{ .Values.schedulerName }}-sampled
        percentageOfNodesToScore: 0
        {{- with $theirs }}
        pluginConfig: {{- toYaml . | nindent 10 }}
        {{- end }}
    extenders:
      {{- $port := (include "extender.ports" . | fromYaml).verbs }}
      {{- if include "extender.verbsUseTls" . }}
      - urlPrefix: https://127.0.0.1:{{ $port }}
        enableHTTPS: true
        tlsConfig: {caFile: /etc/verbs/tls.crt, certFile: /etc/verbs/tls.crt, keyFile: /etc/verbs/tls.key}
      {{- else }}
      - urlPrefix: http://127.0.0.1:{{ $port }}
      {{- end }}
        filterVerb: filter
        prioritizeVerb: prioritize
        preemptVerb: preempt
        bindVerb: bind
        weight: {{ .Values.kubeScheduler.extenderWeight | default 5 | int }}
        nodeCacheCapable: true
        ignorable: false
        httpTimeout: 10s
  {{- end }}
