{{- $column := get (dict "1.5" 1 "1.6" 2 "1.7" 3 "1.8" 4 "1.9" 5) .Values.global.release }}
{{- $kinds := dict }}
{{- range list "AdvancedCronJob" "BroadcastJob" "CloneSet" "ContainerRecreateRequest" "DaemonSet" "EphemeralJob" "ImageListPullJob" "ImagePullJob" "NodeImage" "NodePodProbe" "PersistentPodState" "PodProbeMarker" "PodUnavailableBudget" "ResourceDistribution" "SidecarSet" "StatefulSet" "UnitedDeployment" "WorkloadSpread" }}
  {{- $_ := set $kinds (printf "%ss" (lower .)) . }}
{{- end }}
{{- range .Files.Lines "files/versions.tsv" }}
{{- $row := splitList "\t" . }}
{{- if and . (not (hasPrefix "#" .)) (ne (index $row $column) "-") }}
{{- $kind := get $kinds (first $row) }}
{{- $versions := splitList " " (index $row $column) }}
{{- $group := ternary "policy.kruise.io" "apps.kruise.io" (eq $kind "PodUnavailableBudget") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ first $row }}.{{ $group }}
spec:
  group: {{ $group }}
  scope: {{ ternary "Cluster" "Namespaced" (has $kind (list "NodeImage" "NodePodProbe" "ResourceDistribution" "SidecarSet")) }}
  names: {kind: {{ $kind }}, plural: {{ first $row }}}
  {{- if and (gt (len $versions) 1) (has $kind (list "StatefulSet" "DaemonSet" "SidecarSet")) }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig:
        service: {namespace: kruise-system, name: kruise-webhook-service, path: /convert}
  {{- end }}
  versions:
    {{- range $versions }}
    - name: {{ trimSuffix "*" . }}
      served: true
      storage: {{ hasSuffix "*" . }}
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    {{- end }}
{{- end }}
{{- end }}
