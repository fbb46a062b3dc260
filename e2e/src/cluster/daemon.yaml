# All that refit-daemon may do.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kruise-daemon-role}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [apps.kruise.io], resources: [containerrecreaterequests, nodeimages], verbs: [get, list, watch]}
  - {apiGroups: [apps.kruise.io], resources: [containerrecreaterequests/status, nodeimages/status], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kruise-daemon-rolebinding}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kruise-daemon-role}
subjects: [{kind: ServiceAccount, namespace: kruise-system, name: kruise-daemon}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kruise-daemon-secret-role, namespace: kruise-daemon-config}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kruise-daemon-secret-rolebinding, namespace: kruise-daemon-config}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kruise-daemon-secret-role}
subjects: [{kind: ServiceAccount, namespace: kruise-system, name: kruise-daemon}]
