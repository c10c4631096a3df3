{{- $shadow := include "extender.shadow" . }}
{{- $tls := include "extender.verbsUseTls" . }}
{{- $ports := include "extender.ports" . | fromYaml }}
{{- $health := printf "path: /healthz, port: %v" $ports.status -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec:
  {{- /* A second shadow would count each binding again. */}}
  replicas: {{ if $shadow }}{{ min 1 .Values.replicas }}{{ else }}{{ .Values.replicas }}{{ end }}
  selector:
    matchLabels: {{- include "extender.selector" . | nindent 6 }}
  strategy:
    {{- if .Values.hostNetwork }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}  # a node has ports for one replica, and there may be no spare node
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      {{- $labels := merge (dict "scheduler-extender/ignore" "true") (.Values.podLabels | default dict) }}
      labels: {{- include "extender.labelsWith" (list . $labels) | nindent 8 }}
      annotations:
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum }}
        kubectl.kubernetes.io/default-container: extender
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: kernels
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      schedulerName: default-scheduler  # our own pods must never wait for us
      serviceAccountName: {{ include "extender.serviceAccount" . }}
      {{- with .Values.priorityClassName | default (include "extender.ownPriorityClass" .) }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- if not .Values.affinity }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "extender.selector" . | nindent 20 }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints:
        {{- $replicas := dict "matchLabels" (include "extender.selector" $ | fromYaml) }}
        {{- range . }}
        {{- list (set (deepCopy .) "labelSelector" (.labelSelector | default $replicas)) | toYaml | nindent 8 }}
        {{- end }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy | default (empty .Values.hostNetwork | ternary "" "ClusterFirstWithHostNet") }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- include "extender.podSecurity" . | nindent 6 }}
      {{- if $tls }}
      initContainers:
        # Both containers show this certificate, and trust no other. Its key never leaves the pod.
        - name: certificate
          {{- include "extender.container" . | nindent 10 }}
          command:
            - openssl
            - req
            - -x509
            - -newkey=rsa:2048
            - -nodes
            - -days=3650
            - -subj=/CN=verbs
            - -addext=subjectAltName=IP:127.0.0.1
            - -keyout=/etc/verbs/tls.key
            - -out=/etc/verbs/tls.crt
          volumeMounts:
            - {name: verbs, mountPath: /etc/verbs}
      {{- end }}
      containers:
        - name: extender
          {{- include "extender.container" . | nindent 10 }}
          args:
            - serve
            {{- if $shadow }}
            - --shadow
            - --shadow-summary={{ .Release.Namespace }}/{{ include "extender.fullname" . }}-shadow-summary
            {{- end }}
            - --config=/etc/scheduler-extender/extender.yaml
            - --listen=127.0.0.1:{{ $ports.verbs }}
            {{- if $tls }}
            - --tls-cert-file=/etc/verbs/tls.crt
            - --tls-key-file=/etc/verbs/tls.key
            - --client-ca-file=/etc/verbs/tls.crt
            {{- end }}
            - --status-listen=:{{ $ports.status }}
            {{- if not (or $shadow (has "--leader-elect=false" (.Values.kubeScheduler.extraArgs | default list))) }}
            - --follow-lease={{ .Release.Namespace }}/{{ .Values.schedulerName }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            {{- if include "extender.webhook" . }}
            - --webhook-listen=:{{ $ports.webhook }}
            - --webhook-cert-file=/etc/webhook/tls.crt
            - --webhook-key-file=/etc/webhook/tls.key
            {{- end }}
          ports:
            - {name: status, containerPort: {{ $ports.status }}}
            {{- if include "extender.webhook" . }}
            - {name: webhook, containerPort: {{ $ports.webhook }}}
            {{- end }}
            {{- if .Values.hostNetwork }}
            - {name: verbs, containerPort: {{ $ports.verbs }}}  # so that a node is chosen on which it is free
            {{- end }}
          {{- include "extender.probe" (list .Values "startupProbe" $health "periodSeconds: 2, failureThreshold: 300") | nindent 10 }}
          {{- include "extender.probe" (list .Values "livenessProbe" $health "periodSeconds: 10, failureThreshold: 6") | nindent 10 }}
          {{- include "extender.probe" (list .Values "readinessProbe" "path: /readyz, port: status" "periodSeconds: 5") | nindent 10 }}
          {{- if include "extender.webhook" . }}
          # The webhook answers until its Service has dropped this pod, or a drain's new pods would bypass it.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          {{- end }}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler-extender, readOnly: true}
            - {name: kernels, mountPath: /tmp}
            {{- if include "extender.webhook" . }}
            - {name: webhook, mountPath: /etc/webhook, readOnly: true}
            {{- end }}
            {{- if $tls }}
            - {name: verbs, mountPath: /etc/verbs, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
        {{- if not $shadow }}
        {{- with .Values.kubeScheduler }}
        - name: kube-scheduler
          {{- include "extender.image" (list $ .image (include "extender.clusterTag" $)) | nindent 10 }}
          command:
            - kube-scheduler
            - --config=/etc/scheduler-extender/scheduler.yaml
            - --secure-port={{ $ports.kubeScheduler }}
            {{- with .extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with .extraEnv }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: scheduler, containerPort: {{ $ports.kubeScheduler }}}
          # Both ask the extender: without it, kube-scheduler is stopped, and so hands its Lease to the standby.
          {{- include "extender.probe" (list . "startupProbe" $health "periodSeconds: 2, failureThreshold: 90") | nindent 10 }}
          {{- include "extender.probe" (list . "livenessProbe" $health "periodSeconds: 2, failureThreshold: 3") | nindent 10 }}
          {{- $synced := printf "path: %s, port: scheduler, scheme: HTTPS" (include "extender.schedulerReadiness" $) }}
          {{- include "extender.probe" (list . "readinessProbe" $synced "periodSeconds: 10") | nindent 10 }}
          resources: {{- toYaml .resources | nindent 12 }}
          {{- include "extender.containerSecurity" $ | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler-extender, readOnly: true}
            {{- if $tls }}
            - {name: verbs, mountPath: /etc/verbs, readOnly: true}
            {{- end }}
        {{- end }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "extender.fullname" . }}}
        - name: kernels
          emptyDir: {sizeLimit: 256Mi}
        {{- if include "extender.webhook" . }}
        - name: webhook
          secret: {secretName: {{ include "extender.webhookSecret" . | quote }}}
        {{- end }}
        {{- if $tls }}
        - name: verbs
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
{{- if and .Values.podDisruptionBudget.enabled (not $shadow) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "extender.selector" . | nindent 6 }}
{{- end }}
