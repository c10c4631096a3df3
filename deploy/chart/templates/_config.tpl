{{- /*
Fails for a config that the service would refuse. values.schema.json has checked the keys and the types by now. That
leaves the range of each number, which may be text such as "65%" or "1m30s", and the rules across keys.
*/ -}}
{{- define "extender.checkConfig" -}}
{{- $config := deepCopy (.Values.config | default dict) }}
{{- if and $config.schedulerName (ne (toString $config.schedulerName) .Values.schedulerName) }}
  {{- fail "config.schedulerName: leave it out, and set the chart's own value schedulerName" }}
{{- end }}
{{- $rules := .Files.Get "files/config-numbers.yaml" | fromYaml }}
{{- range $section := list "load" "cache" }}
  {{- $_ := set $config $section (get $config $section | default dict) }}
{{- end }}
{{- include "extender.respell" (list $config "loadAwareThreshold" "thresholds" "threshold") }}
{{- include "extender.respell" (list $config "loadAwareResourceWeight" "weights" "resourceWeight") }}
{{- include "extender.unfoldFluid" $config }}
{{- if not (kindIs "map" $config.load.target) }}
  {{- $_ := set $config.load "target" (dict "cpu" $config.load.target) }}
{{- end }}

{{- $numbers := dict }}
{{- range $key, $rule := $rules }}
  {{- $value := $config }}
  {{- range splitList "." $key }}
    {{- $value = index (kindIs "map" $value | ternary $value dict) . }}
  {{- end }}
  {{- if kindIs "invalid" $value }}
    {{- $_ := set $numbers $key (float64 $rule.default) }}
  {{- else }}
    {{- $_ := set $numbers $key (include "extender.number" (list $key $rule $value) | float64) }}
  {{- end }}
{{- end }}
{{- range $config.cache.preferred }}
  {{- $_ := include "extender.number" (list "cache.preferred.weight" (get $rules "cache.preferred.weight") .weight) }}
{{- end }}
{{- include "extender.checkAcrossKeys" (list $config $numbers) }}
{{- end }}

{{- /* The validators of the same meaning are in extender/config.py. */ -}}
{{- define "extender.checkAcrossKeys" -}}
{{- $config := index . 0 }}{{ $numbers := index . 1 }}
{{- $sources := kindIs "invalid" ($config.ip).sources | ternary "auto" ($config.ip).sources | toStrings }}
{{- if and (include "extender.isOn" ($config.ip).evictStuckPods) (not (or (has "events" $sources) (has "auto" $sources))) }}
  {{- fail "config.ip.evictStuckPods: expected events among the sources, which is how stuck pods are found" }}
{{- end }}
{{- $hasWeight := or (get $numbers "load.weights.cpu") (get $numbers "load.weights.memory") }}
{{- if and (kindIs "map" $config.load.weights) (not $hasWeight) }}
  {{- fail "config.load.weights: expected at least one weight above 0" }}
{{- end }}
{{- if and (eq (toString $config.load.source) "prometheus") (not ($config.load.prometheus).url) }}
  {{- fail "config.load.prometheus.url: this key is required when source is prometheus" }}
{{- end }}
{{- if le (get $numbers "api.staleAfter") (get $numbers "api.watchTimeout") }}
  {{- fail "config.api.staleAfter: expected more than watchTimeout, or a quiet cache would go stale" }}
{{- end }}
{{- $hasWork := include "extender.isOn" (($config.rebalance).returnToEarlierUnit).enabled }}
{{- range $resource := list "cpu" "memory" }}
  {{- $key := print "rebalance.highThresholds." $resource }}
  {{- with $high := get $numbers $key }}
    {{- $hasWork = true }}
    {{- $limit := get $numbers (print "load.thresholds." $resource) }}
    {{- if lt $high $limit }}
      {{- fail (printf "config.%s: expected at least load.thresholds.%s (%g), got %g" $key $resource $limit $high) }}
    {{- end }}
    {{- $target := get $numbers (print "load.target." $resource) }}
    {{- if and (eq (toString $config.load.strategy) "pack") (le $high $target) }}
      {{- fail (printf "config.%s: expected more than load.target.%s (%g), got %g" $key $resource $target $high) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (include "extender.isOn" ($config.rebalance).enabled) (not $hasWork) }}
  {{- fail "config.rebalance.highThresholds: expected a threshold, such as {cpu: 75}" }}
{{- end }}
{{- end }}

{{- /* Prints a value as a plain number, in seconds for a duration, or fails if that is out of its range. */ -}}
{{- define "extender.number" -}}
{{- $key := index . 0 }}{{ $rule := index . 1 }}{{ $text := index . 2 | toString }}
{{- $number := regexReplaceAll "[\\s_%]" $text "" | float64 }}
{{- if $rule.duration }}
  {{- $units := dict "ns" 1e-9 "us" 1e-6 "µs" 1e-6 "μs" 1e-6 "ms" 1e-3 "s" 1 "m" 60 "h" 3600 }}
  {{- $units = merge $units (dict "d" 86400 "w" 604800 "mm" 2592000 "y" 31536000) }}
  {{- range regexFindAll "[0-9.]+[^0-9.]+" $text -1 }}
    {{- $count := regexFind "[0-9.]+" . }}
    {{- $number = addf $number (mulf $count (get $units (trimPrefix $count .))) }}
  {{- end }}
  {{- $number = round $number 6 | mulf (hasPrefix "-" $text | ternary -1 1) }}
{{- end }}
{{- $unit := $rule.duration | default false | ternary "s" "" }}
{{- if and (hasKey $rule "ge") (lt $number $rule.ge) }}
  {{- fail (printf "config.%s: expected at least %.0f%s, got %s" $key $rule.ge $unit $text) }}
{{- else if and (hasKey $rule "gt") (le $number $rule.gt) }}
  {{- fail (printf "config.%s: expected more than %.0f%s, got %s" $key $rule.gt $unit $text) }}
{{- else if and (hasKey $rule "le") (gt $number $rule.le) }}
  {{- fail (printf "config.%s: expected at most %.0f%s, got %s" $key $rule.le $unit $text) }}
{{- else if and $rule.notAShare (gt $number 0.0) (lt $number 1.0) }}
  {{- fail (printf "config.%s: expected a percentage, such as %g, got %s" $key (mulf $number 100) $text) }}
{{- end }}
{{- $number }}
{{- end }}

{{- /* Turns one of ACK's lists, at the top of the config or under load, into our mapping. */ -}}
{{- define "extender.respell" -}}
{{- $config := index . 0 }}{{ $theirs := index . 1 }}{{ $ours := index . 2 }}{{ $valueKey := index . 3 }}
{{- $holder := hasKey $config $theirs | ternary $config $config.load }}
{{- if hasKey $holder $theirs }}
  {{- if get $config.load $ours }}
    {{- fail (printf "config.load: set %s or %s, not both" $ours $theirs) }}
  {{- end }}
  {{- $mapping := dict }}
  {{- range get $holder $theirs | default list }}
    {{- $_ := set $mapping .resourceName (get . $valueKey) }}
  {{- end }}
  {{- $_ := set $config.load $ours ($mapping | default nil) }}
{{- end }}
{{- end }}

{{- /* Turns Fluid's profile into our tiers. It nests YAML in strings twice, where the schema cannot look. */ -}}
{{- define "extender.unfoldFluid" -}}
{{- $cache := .cache }}
{{- $holder := hasKey . "pluginsProfile" | ternary . $cache }}
{{- if hasKey $holder "pluginsProfile" }}
  {{- if or $cache.preferred $cache.required }}
    {{- fail "config.cache: set pluginsProfile, or preferred and required, not both" }}
  {{- end }}
  {{- $fault := "config.pluginsProfile: expected Fluid's profile, with pluginConfig: [{name, args}]" }}
  {{- $profile := include "extender.unfold" (list ($holder.pluginsProfile | default dict) $fault) | fromJson }}
  {{- $args := dict }}
  {{- if not (kindIs "slice" ($profile.pluginConfig | default list)) }}{{ fail $fault }}{{ end }}
  {{- range $profile.pluginConfig | default list }}
    {{- if not (and (kindIs "map" .) (hasKey . "name")) }}{{ fail $fault }}{{ end }}
    {{- if eq (toString .name) "NodeAffinityWithCache" }}
      {{- $args = include "extender.unfold" (list .args $fault) | fromJson }}
    {{- end }}
  {{- end }}

  {{- $fault = "config.pluginsProfile: expected args with preferred: [{name, weight}] and required: [name]" }}
  {{- $preferred := $args.preferred | default list }}
  {{- $names := $args.required | default list }}
  {{- if not (and (kindIs "slice" $preferred) (kindIs "slice" $names)) }}{{ fail $fault }}{{ end }}
  {{- range $preferred }}
    {{- if not (and (kindIs "map" .) (eq (len .) 2)) }}{{ fail $fault }}{{ end }}
    {{- if not (regexMatch "^\\s*[-+]?[0-9.][-+0-9._eE]*\\s*$" (toString .weight)) }}{{ fail $fault }}{{ end }}
    {{- $names = append $names .name }}
  {{- end }}
  {{- range $names }}
    {{- if or (has (kindOf .) (list "map" "slice" "invalid")) (not (toString .)) }}{{ fail $fault }}{{ end }}
  {{- end }}
  {{- $_ := set $cache "preferred" $preferred }}
{{- end }}
{{- end }}

{{- /* Prints a mapping, or the YAML text of one, as JSON. */ -}}
{{- define "extender.unfold" -}}
{{- $value := index . 0 }}
{{- if kindIs "string" $value }}{{ $value = fromYaml $value }}{{ end }}
{{- if or (not (kindIs "map" $value)) (hasKey $value "Error") }}{{ fail (index . 1) }}{{ end }}
{{- toJson $value }}
{{- end }}
