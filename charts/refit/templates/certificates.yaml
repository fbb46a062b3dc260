{{- $facts := include "refit.facts" . | fromJson }}
{{- if not $facts.gates.EnableExternalCerts }}
{{- /*
The managers fill the Secret. OpenKruise's chart puts its content in the manifest, and Helm removes what the
next manifest lacks, so an inherited Secret is repeated. Refit's own keys never enter Helm's records.
*/}}
{{- $live := lookup "v1" "Secret" $facts.namespace "kruise-webhook-certs" }}
{{- $isInherited := or $facts.takingOver (dig "metadata" "annotations" "refit.dev/inherited" "" $live) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: kruise-webhook-certs
  namespace: {{ $facts.namespace | quote }}
{{- if and $isInherited $live.data }}
  annotations:
    refit.dev/inherited: "true"
data: {{ toJson $live.data }}
{{- end }}
{{- end }}

{{- with .Values.externalCerts.certManager }}
{{- if .enabled }}
{{- if not .issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: refit-self-signed
  namespace: {{ $facts.namespace | quote }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: refit-authority
  namespace: {{ $facts.namespace | quote }}
spec:
  isCA: true
  commonName: refit-authority
  duration: 87600h
  secretName: refit-authority
  issuerRef:
    name: refit-self-signed
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: refit-authority
  namespace: {{ $facts.namespace | quote }}
spec:
  ca:
    secretName: refit-authority
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: kruise-webhook-certs
  namespace: {{ $facts.namespace | quote }}
spec:
  secretName: kruise-webhook-certs
  dnsNames: [kruise-webhook-service.{{ $facts.namespace }}.svc]
  issuerRef: {{ .issuerRef | default (dict "name" "refit-authority") | toJson }}
{{- end }}
{{- end }}
