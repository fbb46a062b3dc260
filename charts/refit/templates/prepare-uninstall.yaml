{{- $facts := include "refit.facts" . | fromJson }}
{{- if or $facts.gates.VolumeResize $facts.gates.StagedRollouts }}
  {{- include "refit.hook" (dict "root" . "facts" $facts "namespace" $facts.namespace "step" "prepare-uninstall" "event" "pre-delete") }}
{{- end }}
