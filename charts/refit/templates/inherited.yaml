{{- $facts := include "refit.facts" . | fromJson }}
{{- $found := include "refit.once" (dict "root" . "name" "refit.found") | fromJson }}
{{- if or $found.gates $found.groups }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: refit-carried-over
  namespace: {{ $facts.namespace | quote }}
data:
  featureGates: {{ quote $found.gates }}
  roleListGroups: {{ join "," $found.groups | quote }}
{{- end }}

{{- if and $facts.takingOver .Release.IsUpgrade }}
{{- $mutating := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" "kruise-mutating-webhook-configuration" }}
{{- $validating := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "kruise-validating-webhook-configuration" }}
{{- range $mutating.webhooks }}
  {{- $namespace := dig "clientConfig" "service" "namespace" $facts.namespace . }}
  {{- if ne $namespace $facts.namespace }}
    {{- fail (printf "installation.namespace must be %s, where OpenKruise runs" $namespace) }}
  {{- end }}
{{- end }}

{{- /*
OpenKruise's configurations stay as they are until the Job finish-takeover deletes them. They are in the manifest because
helm rollback fails on an object that exists but is not there. Flux must not bring them back.
*/}}
{{- range compact (list $mutating $validating) }}
  {{- $annotations := omit (.metadata.annotations | default dict) "meta.helm.sh/release-name" "meta.helm.sh/release-namespace" }}
---
metadata:
  name: {{ .metadata.name }}
  annotations: {{ set $annotations "helm.toolkit.fluxcd.io/driftDetection" "disabled" | toJson }}
{{ omit . "metadata" | toYaml }}
{{- end }}

{{- /* OpenKruise's managers run under the same account. Their rights go with their configuration, which owns this role. */}}
{{- $rules := list }}
{{- range list "kruise-manager-role" "kruise-certs-role" "refit-takeover-role" }}
  {{- $rules = concat $rules ((lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" .).rules | default list) | uniq }}
{{- end }}
{{- $owner := dict "apiVersion" $mutating.apiVersion "kind" $mutating.kind "name" $mutating.metadata.name "uid" $mutating.metadata.uid }}
{{- include "refit.role" (dict
  "name" "refit-takeover" "rules" $rules "account" "kruise-manager" "accountNamespace" $facts.namespace
  "owner" $owner "annotations" (dict "helm.toolkit.fluxcd.io/driftDetection" "disabled")) }}
{{- end }}
