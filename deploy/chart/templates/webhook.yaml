{{- if include "extender.webhook" . }}
{{- $name := printf "%s-webhook" (include "extender.fullname" .) }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $tls := dict }}
{{- if and .Values.webhook.certManager .Values.webhook.existingSecret }}
{{- fail "set webhook.certManager or webhook.existingSecret, not both" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
spec:
  selector: {{- include "extender.selector" . | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
{{- if .Values.webhook.existingSecret }}
{{- $authority := required "webhook.caBundle is required with webhook.existingSecret" .Values.webhook.caBundle }}
{{- $tls = dict "ca.crt" (b64enc $authority) }}
{{- else if .Values.webhook.certManager }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "extender.metadata" . | nindent 2 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host }}]
  issuerRef: {name: {{ include "extender.fullname" . }}}
{{- else }}
{{- $tls = (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $authority := genCA $name 3650 }}
{{- $issued := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "extender.labels" . | nindent 4 }}
data: {{- toYaml $tls | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "extender.labels" . | nindent 4 }}
  annotations:
    # Or AKS takes over each namespaceSelector, and the next upgrade conflicts with it.
    admissions.enforcer/disabled: "true"
    {{- if .Values.webhook.certManager }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "extender.fullname" . }}
    {{- end }}
{{- $ours := printf "object.spec.schedulerName in ['%[1]s', '%[1]s-sampled']" .Values.schedulerName }}
{{- $optIn := dict "key" "scheduler-extender/enabled" "operator" "In" "values" (list "true") }}
{{- $heeded := dict "key" "scheduler-extender/ignore" "operator" "NotIn" "values" (list "true") }}
{{- /* GKE reports a webhook that covers these as unsafe, even one that fails open. */}}
{{- $system := dict "key" "kubernetes.io/metadata.name" "operator" "NotIn" "values" (list "kube-system" "kube-node-lease") }}
{{- $anywhere := include "extender.onGke" . | empty | ternary list (list $system) }}
{{- $client := dict "name" $name "namespace" .Release.Namespace "caBundle" (get $tls "ca.crt") }}
{{- /* A match condition cannot see a namespace's labels, so new pods take two webhooks. No namespace has both. */}}
webhooks:
  - name: pods.scheduler-extender.local
    {{- include "extender.webhookClient" (set $client "path" "/mutate") | nindent 4 }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions: {{ append $anywhere $optIn | toJson }}
    objectSelector:
      matchExpressions: [{{ toJson $heeded }}]
  - name: named.scheduler-extender.local
    {{- include "extender.webhookClient" $client | nindent 4 }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions: {{ append $anywhere (merge (dict "operator" "NotIn") $optIn) | toJson }}
    objectSelector:
      matchExpressions: [{{ toJson $heeded }}]
    matchConditions:
      - name: ours
        expression: {{ $ours }}
  {{- if include "extender.overcommits" . }}
  # The rest of the pods that ask to be Batch pods.
  - name: batch.scheduler-extender.local
    {{- include "extender.webhookClient" (set $client "path" "/mutate-batch") | nindent 4 }}
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions: {{ append $anywhere (merge (dict "operator" "NotIn") $optIn) | toJson }}
    objectSelector:
      matchExpressions: [{{ toJson $heeded }}, {key: koordinator.sh/qosClass, operator: In, values: [BE]}]
    matchConditions:
      - name: not-ours
        expression: "!({{ $ours }})"
  {{- end }}
  {{- if include "extender.maySteer" . }}
  - name: status.scheduler-extender.local
    {{- include "extender.webhookClient" (set $client "path" "/mutate-status") | nindent 4 }}
    timeoutSeconds: 1  # kube-scheduler's queue waits for this write
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/status], operations: [UPDATE], scope: Namespaced}
    {{- with $anywhere }}
    namespaceSelector:
      matchExpressions: {{ toJson . }}
    {{- end }}
    matchConditions:
      - name: ours-and-unbound
        expression: "!has(object.spec.nodeName) && {{ $ours }}"
      - name: unschedulable
        expression: >-
          has(object.status.conditions) &&
          object.status.conditions.exists(one, has(one.reason) && one.reason == 'Unschedulable')
      # Only a webhook that has answered leads to these, so one that cannot be reached holds up no queue.
      - name: steered-or-hidden-or-our-probe
        expression: >-
          (has(object.metadata.annotations) && 'scheduler-extender/steered' in object.metadata.annotations) ||
          (has(oldObject.status.conditions) &&
          oldObject.status.conditions.exists(one, has(one.reason) && one.reason == 'AwaitingNode')) ||
          (has(request.dryRun) && request.dryRun)
  {{- end }}
{{- end }}
