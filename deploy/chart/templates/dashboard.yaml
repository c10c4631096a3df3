{{- if (.Values.dashboard).enabled }}
{{- $name := include "extender.fullname" . }}
{{- $ours := include "extender.series" . }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- $top := 0 }}
{{- range $row := .Files.Get "files/dashboard.yaml" | fromYamlArray }}
  {{- $place := dict "x" 0 "y" $top "w" 24 "h" 1 }}
  {{- $panels = append $panels (dict "id" (add1 (len $panels)) "type" "row" "title" $row.title "gridPos" $place) }}
  {{- $top = add1 $top }}
  {{- range $line := chunk 3 $row.panels }}
    {{- range $column, $one := $line }}
      {{- $isTotal := $one.total | default false }}
      {{- $targets := list }}
      {{- range $legend, $query := $one.queries }}
        {{- $target := dict "refId" (printf "%c" (add 65 (len $targets))) "legendFormat" $legend }}
        {{- $_ := set $target "expr" (replace "$ours" $ours $query) }}
        {{- $targets = append $targets (merge $target (dict "instant" $isTotal "range" (not $isTotal))) }}
      {{- end }}
      {{- $panel := dict "id" (add1 (len $panels)) "title" $one.title "description" $one.about "targets" $targets }}
      {{- $_ := set $panel "type" (ternary "bargauge" "timeseries" $isTotal) }}
      {{- $_ := set $panel "datasource" $source }}
      {{- $_ := set $panel "gridPos" (dict "x" (mul 8 $column) "y" $top "w" 8 "h" 8) }}
      {{- $style := dict "unit" ($one.unit | default "short") "min" 0 "color" (dict "mode" "palette-classic") }}
      {{- $_ := set $panel "fieldConfig" (dict "defaults" $style) }}
      {{- if $isTotal }}
        {{- $_ := set $panel "options" (dict "orientation" "horizontal" "displayMode" "basic") }}
        {{- /* Or a gauge with only one bar would not name it. */}}
        {{- $label := keys $one.queries | first | replace "{{" "${__field.labels." | replace "}}" "}" }}
        {{- $_ := set $style "displayName" $label }}
      {{- end }}
      {{- $panels = append $panels $panel }}
    {{- end }}
    {{- $top = add $top 8 }}
  {{- end }}
{{- end }}
{{- $dashboard := dict "title" (printf "Scheduler extender (%s/%s)" .Release.Namespace $name) "panels" $panels }}
{{- $picker := dict "name" "datasource" "label" "Prometheus" "type" "datasource" "query" "prometheus" }}
{{- $_ := set $dashboard "templating" (dict "list" (list $picker)) }}
{{- $_ := set $dashboard "time" (dict "from" "now-6h" "to" "now") }}
{{- $_ := merge $dashboard (dict "uid" (sha256sum $ours | trunc 16) "schemaVersion" 39 "refresh" "1m") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ .Values.dashboard.namespace | default .Release.Namespace | quote }}
  {{- $labels := .Values.dashboard.labels | default (dict "grafana_dashboard" "1") }}
  labels: {{- include "extender.labelsWith" (list . $labels) | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- /* The sidecar puts the files of all ConfigMaps in one folder. */}}
  {{ .Release.Namespace }}-{{ $name }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
