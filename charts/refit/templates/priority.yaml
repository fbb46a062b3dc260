{{- $facts := include "refit.facts" . | fromJson }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ $facts.priorityClass }}
value: 1000000000
description: Refit's pods, which other pods need in order to be admitted.
{{- end }}

{{- $versions := list }}
{{- range list "v1" "v1beta3" "v1beta2" "v1beta1" }}
  {{- $versions = append $versions (printf "flowcontrol.apiserver.k8s.io/%s" .) }}
{{- end }}
{{- $version := include "refit.apiVersion" (dict "root" . "versions" $versions) }}
{{- if and .Values.flowSchema.enabled $version }}
{{- /* A rollout must starve neither the Lease nor the other service accounts, which share workload-low. */}}
{{- range list
  (dict "name" "refit-leader-election" "level" "leader-election" "precedence" 150 "group" "coordination.k8s.io" "resource" "leases")
  (dict "name" "refit-manager" "level" "workload-high" "precedence" 950 "group" "*" "resource" "*") }}
---
apiVersion: {{ $version }}
kind: FlowSchema
metadata:
  name: {{ .name }}
spec:
  priorityLevelConfiguration:
    name: {{ .level }}
  matchingPrecedence: {{ .precedence }}
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: kruise-manager
            namespace: {{ $facts.namespace | quote }}
      resourceRules:
        - apiGroups: [{{ quote .group }}]
          resources: [{{ quote .resource }}]
          verbs: ["*"]
          namespaces: ["*"]
          clusterScope: true
{{- end }}
{{- end }}
