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
{{- /*
A request keeps its seat while a webhook judges it, so the webhook's own requests need seats that no caller can take.
The controllers' writes are such callers, and have a level apart from the scheduler's and other service accounts'.
*/}}
{{- $isCurrent := has (base $version) (list "v1" "v1beta3") }}
{{- range list
  (dict "name" "refit-admission" "shares" 20 "lendable" 25)
  (dict "name" "refit-controllers" "shares" 30 "lendable" 50) }}
---
apiVersion: {{ $version }}
kind: PriorityLevelConfiguration
metadata:
  name: {{ .name }}
spec:
  type: Limited
  limited:
    {{- if $isCurrent }}
    nominalConcurrencyShares: {{ .shares }}
    lendablePercent: {{ .lendable }}
    {{- else }}
    assuredConcurrencyShares: {{ .shares }}
    {{- end }}
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
{{- end }}

{{- /* Each rule has verbs, API groups and resources. No request at the level refit-admission leads to another. */}}
{{- range list
  (dict "name" "refit-leader-election" "level" "leader-election" "precedence" 150 "rules" (list
    (list "*" "coordination.k8s.io" "leases")))
  (dict "name" "refit-admission" "level" "refit-admission" "precedence" 940 "rules" (list
    (list "get list watch" "*" "*")
    (list "patch" "apps.kruise.io policy.kruise.io" "workloadspreads/status podunavailablebudgets/status")
    (list "patch" "admissionregistration.k8s.io" "*")
    (list "create" "" "podtemplates")
    (list "create" "authorization.k8s.io" "subjectaccessreviews")))
  (dict "name" "refit-manager" "level" "refit-controllers" "precedence" 950 "rules" (list
    (list "*" "*" "*"))) }}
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
        {{- range .rules }}
        - verbs: {{ index . 0 | splitList " " | toJson }}
          apiGroups: {{ index . 1 | splitList " " | toJson }}
          resources: {{ index . 2 | splitList " " | toJson }}
          namespaces: ["*"]
          clusterScope: true
        {{- end }}
{{- end }}
{{- end }}
