# Written by hack/generate; do not edit.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: refit-check-webhooks
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: refit-check-webhooks-role
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
rules:
  - {"apiGroups":[""],"resources":["podtemplates"],"verbs":["create"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: refit-check-webhooks-rolebinding
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-weight: "-1"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: refit-check-webhooks-role
subjects:
  - kind: ServiceAccount
    name: refit-check-webhooks
    namespace: "kruise-system"
---
apiVersion: batch/v1
kind: Job
metadata:
  name: refit-check-webhooks
  namespace: "kruise-system"
  annotations:
    helm.sh/hook: post-install
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: refit-check-webhooks
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: []
      affinity:
        nodeAffinity: {}
      hostNetwork: false
      containers:
        - name: hook
          image: "localhost:5000/refit:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/manager]
          args: ["--feature-gates=ImagePullJobGate=true","check-webhooks"]
          env:
            - name: POD_NAMESPACE
              value: "kruise-system"
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
