{{- /* The rules of files/permissions.yaml that the config needs. Takes the root, and whether they are namespaced. */ -}}
{{- define "extender.rules" -}}
{{- $root := first . }}
{{- $file := $root.Files.Get "files/permissions.yaml" | fromYaml }}
{{- $facts := list (printf "autoscaling.enabled=%s" (include "extender.autoscalingMode" $root)) }}
{{- if include "extender.shadow" $root }}{{ $facts = append $facts "serve.shadow=true" }}{{ end }}
{{- if include "extender.webhook" $root }}{{ $facts = append $facts "serve.webhook=true" }}{{ end }}
{{- range $key, $default := omit $file.defaults "autoscaling.enabled" }}
  {{- $value := $root.Values.config }}
  {{- range splitList "." $key }}{{ $value = index ($value | default dict) . }}{{ end }}
  {{- range kindIs "invalid" $value | ternary $default $value | toStrings }}
    {{- $isOff := has (lower .) (list "false" "f" "no" "n" "off" "0") }}
    {{- $facts = append $facts (printf "%s=%s" $key (include "extender.isOn" . | empty | ternary (ternary "false" . $isOff) "true")) }}
  {{- end }}
{{- end }}
{{- $rules := list }}
{{- range $file.permissions }}
  {{- $isNeeded := eq .isNamespaced (last $) }}
  {{- range .unless }}{{ if has . $facts }}{{ $isNeeded = false }}{{ end }}{{ end }}
  {{- range .when }}
    {{- $isMet := false }}
    {{- range splitList "|" . }}{{ if has . $facts }}{{ $isMet = true }}{{ end }}{{ end }}
    {{- $isNeeded = and $isNeeded $isMet }}
  {{- end }}
  {{- if $isNeeded }}{{ $rules = append $rules (printf "- %s" (toJson .rule)) }}{{ end }}
{{- end }}
{{- uniq $rules | join "\n" }}
{{- end }}
