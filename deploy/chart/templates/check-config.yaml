{{- /* Runs before anything changes, as a bad ConfigMap would stop the old replicas too, at their next restart. */ -}}
{{- if .Values.config }}
{{- $name := printf "%s-check-config" (include "extender.fullname" .) }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded  # a failed one stays, for its log
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 180  # a pod whose image cannot be pulled never fails, and Helm waits for it
  ttlSecondsAfterFinished: 86400  # an uninstall leaves hooks alone
  template:
    metadata:
      labels: {{- merge (include "extender.hookSelector" $name | fromYaml) (include "extender.labels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        # The pod carries the file itself, as the release's ConfigMap is still missing or old.
        scheduler-extender/checked-config: |
          {{- include "extender.config" . | nindent 10 }}
    spec:
      automountServiceAccountToken: false
      restartPolicy: Never
      {{- include "extender.hookPod" . | nindent 6 }}
      containers:
        - name: check-config
          {{- /* extraEnv may name a Secret that does not exist yet. */}}
          {{- omit (include "extender.container" . | fromYaml) "env" | toYaml | nindent 10 }}
          args: [check-config, /etc/scheduler-extender/extender.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/scheduler-extender, readOnly: true}
            - {name: kernels, mountPath: /tmp}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: extender.yaml
                fieldRef: {fieldPath: "metadata.annotations['scheduler-extender/checked-config']"}
        - {name: kernels, emptyDir: {}}
{{- end }}
