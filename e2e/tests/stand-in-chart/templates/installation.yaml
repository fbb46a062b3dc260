{{- if not .Values.global.onlyCRDs }}
apiVersion: v1
kind: Namespace
metadata: {name: kruise-system, labels: {control-plane: openkruise}}
---
apiVersion: v1
kind: Namespace
metadata: {name: kruise-daemon-config}
---
{{- $authority := genCA "webhook-cert-ca" 3650 }}
{{- $leaf := genSignedCert "kruise-webhook-service.kruise-system.svc" nil (list "kruise-webhook-service.kruise-system.svc") 3650 $authority }}
apiVersion: v1
kind: Secret
metadata: {name: kruise-webhook-certs, namespace: kruise-system}
data:
  ca-cert.pem: {{ b64enc $authority.Cert }}
  ca-key.pem: {{ b64enc $authority.Key }}
  cert.pem: {{ b64enc $leaf.Cert }}
  key.pem: {{ b64enc $leaf.Key }}
---
apiVersion: v1
kind: Service
metadata: {name: kruise-webhook-service, namespace: kruise-system}
spec:
  selector: {control-plane: controller-manager}
  ports: [{port: 443, targetPort: 9876}]
{{- range $role, $account := dict "manager" "manager" "certs" "manager" "daemon" "daemon" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kruise-{{ $role }}-role}
rules: [{apiGroups: [stand-in.example.com], resources: [{{ $role }}], verbs: [update]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kruise-{{ $role }}-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kruise-{{ $role }}-role}
subjects: [{kind: ServiceAccount, namespace: kruise-system, name: kruise-{{ $account }}}]
{{- end }}
{{- range list
  (dict "kind" "Deployment" "name" "kruise-controller-manager" "plane" "controller-manager" "role" "manager")
  (dict "kind" "DaemonSet" "name" "kruise-daemon" "plane" "daemon" "role" "daemon") }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: kruise-{{ .role }}, namespace: kruise-system}
---
apiVersion: apps/v1
kind: {{ .kind }}
metadata: {name: {{ .name }}, namespace: kruise-system}
spec:
  selector: {matchLabels: {control-plane: {{ .plane }}}}
  template:
    metadata: {labels: {control-plane: {{ .plane }}}}
    spec:
      serviceAccountName: kruise-{{ .role }}
      containers:
        - name: {{ .role }}
          image: localhost:5000/app:1
          command: [sh, -c, "trap 'exit 0' TERM; sleep 86400 & wait"]
          args: ["--feature-gates={{ $.Values.featureGates }}"]
          {{- if eq .role "manager" }}
          ports: [{name: webhook-server, containerPort: 9876}]
          # Outlasts Helm's wait for the new replicas.
          lifecycle: {preStop: {exec: {command: [sleep, "6"]}}}
          {{- end }}
{{- end }}
{{- range $phase := list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $phase }}WebhookConfiguration
metadata:
  name: kruise-{{ lower $phase }}-webhook-configuration
  annotations: {template: ""}
webhooks:
  {{- range $.Files.Lines "files/webhooks.tsv" }}
  {{- $row := splitList "\t" . }}
  {{- if and (eq (first $row) (lower $phase)) (has $.Values.global.release (splitList " " (last $row))) }}
  - name: {{ index $row 1 }}
    admissionReviewVersions: [v1, v1beta1]
    sideEffects: None
    failurePolicy: {{ index $row 7 }}
    rules:
      - apiGroups: [{{ index $row 3 | replace "core" "" | quote }}]
        apiVersions: [{{ index $row 4 }}]
        resources: [{{ index $row 5 }}]
        operations: [{{ index $row 6 }}]
    {{- if hasPrefix "pods" (index $row 5) }}
    namespaceSelector:
      matchExpressions: [{key: control-plane, operator: NotIn, values: [openkruise]}]
    {{- else if eq (index $row 6) "DELETE" }}
    objectSelector:
      matchExpressions: [{key: policy.kruise.io/delete-protection, operator: Exists}]
    {{- end }}
    clientConfig:
      caBundle: {{ b64enc $authority.Cert }}
      service: {namespace: kruise-system, name: kruise-webhook-service, path: {{ index $row 2 }}}
  {{- end }}
  {{- end }}
{{- end }}
{{- end }}
