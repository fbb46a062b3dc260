{{- $facts := include "refit.facts" . | fromJson }}
{{- $daemonNamespace := .Values.installation.daemonSet.namespace }}
{{- range $account := ternary (list "kruise-manager" "kruise-daemon") (list "kruise-manager") $facts.gates.KruiseDaemon }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $facts.namespace | quote }}
  {{- with $.Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- range list
  (dict "name" "kruise-manager" "account" "kruise-manager")
  (dict "name" "refit-webhook-restore" "account" "kruise-manager")
  (dict "name" "kruise-leader-election" "account" "kruise-manager" "within" $facts.namespace)
  (dict "name" "kruise-webhook" "account" "kruise-manager" "within" $facts.namespace)
  (dict "name" "refit-pull-secret" "account" "kruise-manager" "within" $daemonNamespace)
  (dict "name" "kruise-daemon" "account" "kruise-daemon")
  (dict "name" "kruise-daemon-secret" "account" "kruise-daemon" "within" $daemonNamespace) }}
  {{- $rules := include "refit.rules" (dict "root" $ "role" .name "gates" $facts.gates) | fromJsonArray }}
  {{- $groups := $facts.roleListGroups }}
  {{- if and (eq .name "kruise-manager") $groups (or $facts.gates.WorkloadSpreadController $facts.gates.PersistentPodStateController $facts.gates.PodUnavailableBudgetController) }}
    {{- $rules = append $rules (dict "apiGroups" $groups "resources" (list "*") "verbs" (list "get" "list" "watch")) }}
  {{- else if and (eq .name "kruise-manager") $groups $facts.gates.DeletionProtectionForCRDCascadingGate }}
    {{- $rules = append $rules (dict "apiGroups" $groups "resources" (list "*") "verbs" (list "list")) }}
  {{- end }}
  {{- if and (eq .name "kruise-webhook") (not $facts.gates.EnableExternalCerts) }}
    {{- $rules = concat $rules (include "refit.rules" (dict "root" $ "role" "own-certificates" "gates" $facts.gates) | fromJsonArray) }}
  {{- end }}
  {{- /* OpenKruise's pods run under the same accounts, and must work until the last of them is replaced.
  The managers' wide rights are in a role of their own, in inherited.yaml. */}}
  {{- if and $facts.takingOver (ne .name "kruise-manager") }}
    {{- $live := lookup "rbac.authorization.k8s.io/v1" (ternary "ClusterRole" "Role" (empty .within)) (.within | default "") (printf "%s-role" .name) }}
    {{- $rules = concat $rules ($live.rules | default list) | uniq }}
  {{- end }}
  {{- if $rules }}
    {{- include "refit.role" (merge (dict "rules" $rules "accountNamespace" $facts.namespace) .) }}
  {{- end }}
{{- end }}

{{- /* The Lease has the gates, which `kubectl refit plan` needs. A role that is bound in another namespace cannot reach it. */}}
{{- with dig "gateReaderGroups" (list "system:authenticated") .Values.installation }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refit-gate-reader-role
  namespace: {{ $facts.namespace | quote }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kruise-manager]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-gate-reader-rolebinding
  namespace: {{ $facts.namespace | quote }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: refit-gate-reader-role
subjects:
  {{- range . }}
  - apiGroup: rbac.authorization.k8s.io
    kind: Group
    name: {{ quote . }}
  {{- end }}
{{- end }}

{{- range $role := list "view" "edit" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: aggregate-kruise-{{ $role }}
  labels:
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
rules:
  {{- range include "refit.rules" (dict "root" $ "role" (ternary "view" "edit" (eq $role "view")) "gates" $facts.gates) | fromJsonArray }}
  - {{ toJson . }}
  {{- end }}
{{- end }}
