{{- /* Templates, not files in crds/: an upgrade from OpenKruise deletes every CRD that the new manifest lacks. */}}
{{- range $name, $spec := (include "refit.once" (dict "root" . "name" "refit.crds") | fromJson).specs }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  annotations: {{- merge (include "refit.keep" $ | fromYaml) $.Values.externalCerts.annotations | toYaml | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
