{{- if (.Values.networkPolicy).enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "extender.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- $ports := include "extender.ports" . | fromYaml }}
  ingress:
    - ports: [{port: {{ $ports.status }}}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if include "extender.webhook" . }}
    - ports: [{port: {{ $ports.webhook }}}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
  {{- include "extender.egress" . | nindent 2 }}
{{- end }}
