{{- $alpha := list "v1alpha1" }}
{{- $both := list "v1alpha1" "v1beta1" }}
{{- range $kind, $versions := dict "CloneSet" $alpha "WorkloadSpread" $alpha "PersistentPodState" $alpha "PodUnavailableBudget" $alpha "ContainerRecreateRequest" $alpha "UnitedDeployment" $alpha "NodePodProbe" $alpha "PodProbeMarker" $alpha "SidecarSet" $both "StatefulSet" $both "DaemonSet" $both "BroadcastJob" $both "NodeImage" $both "ImagePullJob" $both "ImageListPullJob" $both }}
{{- $group := ternary "policy.kruise.io" "apps.kruise.io" (eq $kind "PodUnavailableBudget") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.{{ $group }}
spec:
  group: {{ $group }}
  scope: {{ ternary "Cluster" "Namespaced" (has $kind (list "NodeImage" "NodePodProbe" "SidecarSet")) }}
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  {{- if has $kind (list "StatefulSet" "DaemonSet" "SidecarSet") }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1, v1beta1]
      clientConfig:
        service: {namespace: kruise-system, name: kruise-webhook-service, path: /convert}
  {{- end }}
  versions:
    {{- range $versions }}
    - name: {{ . }}
      served: true
      storage: {{ eq . (last $versions) }}
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    {{- end }}
{{- end }}
