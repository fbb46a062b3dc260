{{- /* Templates, not files in crds/: an upgrade from OpenKruise deletes every CRD that the new manifest lacks. */}}
{{- $facts := include "refit.facts" . | fromJson }}
{{- $crds := dict }}
{{- if .Values.crds.managed }}
  {{- range $path, $_ := .Files.Glob "generated/crds/*.json" }}
    {{- $crd := $.Files.Get $path | fromJson }}
    {{- with dig "conversion" "webhook" "clientConfig" "service" nil $crd.spec }}
      {{- $_ := set . "namespace" $facts.namespace }}
    {{- end }}
    {{- range $crd.spec.versions }}
      {{- if not .served }}
        {{- $isServed := $.Values.crds.serveAllVersions }}
        {{- if not (kindIs "bool" $isServed) }}
          {{- $isServed = not (empty (include "refit.wasServed" (dict "name" $crd.metadata.name "version" .name))) }}
        {{- end }}
        {{- $_ := set . "served" $isServed }}
      {{- end }}
    {{- end }}
    {{- $_ := set $crds $crd.metadata.name $crd.spec }}
  {{- end }}
{{- end }}

{{- /*
While OpenKruise may be running, its CRDs stay in the manifest as they are. It cannot convert to Refit's versions, and
helm rollback fails on an object that exists but is not in the manifest.
*/}}
{{- if and .Release.IsUpgrade $facts.takingOver }}
  {{- range $path, $_ := .Files.Glob "generated/crds/*.json" }}
    {{- $name := ($.Files.Get $path | fromJson).metadata.name }}
    {{- $live := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
    {{- if include "refit.isOurs" (dict "root" $ "object" $live) }}
      {{- /* Once in a manifest, the authority would be removed by the next one. */}}
      {{- $_ := unset (dig "conversion" "webhook" "clientConfig" dict $live.spec) "caBundle" }}
      {{- $_ := set $crds $name $live.spec }}
    {{- else if and $live (eq $name "ephemeraljobs.apps.kruise.io") }}
      {{- /* OpenKruise's chart lacks this CRD. Helm would refuse it until prepare-takeover has adopted it. */}}
      {{- $_ := unset $crds $name }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $name, $spec := $crds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  annotations: {{- merge (include "refit.keep" $ | fromYaml) $.Values.externalCerts.annotations | toYaml | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
