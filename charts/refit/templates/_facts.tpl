{{/* Checks the values, and returns as JSON what every template derives from them. */}}
{{- define "refit.facts" -}}
{{- include "refit.checkValues" . -}}
{{- $found := include "refit.once" (dict "root" . "name" "refit.found") | fromJson -}}
{{- /* Of two settings for one gate, the later wins. */ -}}
{{- $settings := list $found.gates .Values.featureGates -}}
{{- range $name, $on := .Values.gates -}}
  {{- $settings = append $settings (printf "%s=%t" $name $on) -}}
{{- end -}}
{{- $given := append $settings (ternary "EnableExternalCerts=true" "" .Values.externalCerts.certManager.enabled) | compact | join "," -}}
{{- $tag := .Values.manager.image.tag | toString | default .Chart.AppVersion -}}
{{- $hook := .Values.helmHooks.image -}}
{{- /* The values of a takeover may name OpenKruise's image for hooks, or its only tag. */ -}}
{{- if or (regexMatch "(^|/)kruise-(manager|helm-hook)$" $hook.repository) (and (not $hook.repository) (eq (toString $hook.tag) "v0.1.0")) -}}
  {{- $hook = dict "repository" "" "tag" "" -}}
{{- end -}}
{{- dict
  "featureGates" $given
  "gates" (include "refit.gates" (dict "root" . "given" $given) | fromJson)
  "namespace" .Values.installation.namespace
  "image" (printf "%s:%s" .Values.manager.image.repository $tag)
  "hookImage" (printf "%s:%s" ($hook.repository | default .Values.manager.image.repository) ($hook.tag | toString | default $tag))
  "priorityClass" (.Values.priorityClassName | default "refit-critical")
  "roleListGroups" (concat (.Values.installation.roleListGroups | default list) $found.groups | uniq)
  "takingOver" $found.takingOver
  "isBlind" $found.isBlind
  | toJson -}}
{{- end -}}

{{/* What the schema cannot say. */}}
{{- define "refit.checkValues" -}}
{{- if not .Values.takeover -}}
  {{- fail "the value takeover is missing, as it is after --reuse-values; use --reset-then-reuse-values or a values file" -}}
{{- end -}}
{{- if regexMatch "(^|/)kruise-manager$" .Values.manager.image.repository -}}
  {{- fail (printf "manager.image.repository names OpenKruise's image, %s; name Refit's" .Values.manager.image.repository) -}}
{{- end -}}
{{- $manager := .Values.manager -}}
{{- if and (hasPrefix "0." .Chart.AppVersion) (regexMatch "^v1\\.[0-9]+\\.[0-9]+$" (toString $manager.image.tag)) -}}
  {{- fail (printf "manager.image.tag names a release of OpenKruise, %s; name one of Refit or remove the value" $manager.image.tag) -}}
{{- end -}}
{{- if ne 3 (list (int (include "refit.webhookPort" .)) (int $manager.metrics.port) (int $manager.healthProbe.port) | uniq | len) -}}
  {{- fail "manager.webhook.port, manager.metrics.port and manager.healthProbe.port must differ" -}}
{{- end -}}
{{- if eq .Values.installation.namespace .Values.installation.daemonSet.namespace -}}
  {{- fail "installation.daemonSet.namespace must differ from installation.namespace: every node may read its Secrets" -}}
{{- end -}}
{{- with .Values.daemon.credentialProvider -}}
  {{- if and .enable (not (hasPrefix "/" .hostPath)) -}}
    {{- fail "daemon.credentialProvider.hostPath must be an absolute path" -}}
  {{- end -}}
{{- end -}}
{{- range $name, $part := dict "manager" $manager "daemon" .Values.daemon -}}
  {{- if contains "-feature-gates" (join " " $part.extraArgs) -}}
    {{- fail (printf "%s.extraArgs must not set gates, since the roles follow the values gates and featureGates" $name) -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/* The state of every gate, worked out as the manager does. */}}
{{- define "refit.gates" -}}
{{- $table := .root.Files.Get "generated/gates.yaml" | fromYaml -}}
{{- $stages := dict -}}
{{- $named := dict -}}
{{- range splitList "," .given -}}
  {{- if trim . -}}
    {{- if not (regexMatch "^[^=]+=\\s*(true|True|TRUE|t|T|1|false|False|FALSE|f|F|0)\\s*$" .) -}}
      {{- fail (printf "featureGates: %q must be Name=true or Name=false" .) -}}
    {{- end -}}
    {{- $name := splitList "=" . | first | trim -}}
    {{- $on := regexMatch "=\\s*[tT1]" . -}}
    {{- if has $name (list "AllAlpha" "AllBeta") -}}
      {{- $_ := set $stages (trimPrefix "All" $name | lower) $on -}}
    {{- else if hasKey $table.gates $name -}}
      {{- $_ := set $named $name $on -}}
    {{- else -}}
      {{- fail (printf "%s: unknown gate %q (names are case-sensitive)" (ternary "gates" "featureGates" (hasKey ($.root.Values.gates | default dict) $name)) $name) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- $gates := dict -}}
{{- range $name, $gate := $table.gates -}}
  {{- $_ := set $gates $name (dig $name (dig $gate.stage $gate.default $stages) $named) -}}
{{- end -}}
{{- range $table.overrides -}}
  {{- if eq (get $gates .because) .state -}}
    {{- $_ := set $gates .gate .state -}}
  {{- end -}}
{{- end -}}
{{- toJson $gates -}}
{{- end -}}
