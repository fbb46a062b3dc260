# Written by hack/generate; do not edit.
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: refit-deletion-protection-always
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: '!has(oldObject.metadata.deletionTimestamp)'
      name: not-terminating
    matchConstraints:
      objectSelector:
        matchLabels:
          policy.kruise.io/delete-protection: Always
      resourceRules:
      - apiGroups:
        - ''
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - namespaces
        scope: '*'
      - apiGroups:
        - ''
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - services
        scope: '*'
      - apiGroups:
        - networking.k8s.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - ingresses
        scope: '*'
      - apiGroups:
        - apiextensions.k8s.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - customresourcedefinitions
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - deployments
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - replicasets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - clonesets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - uniteddeployments
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - daemonsets
        scope: '*'
    validations:
    - expression: 'false'
      message: 'forbidden by ResourcesProtectionDeletion: it has the label policy.kruise.io/delete-protection=Always; remove the label first'
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: refit-deletion-protection-always
  spec:
    policyName: refit-deletion-protection-always
    validationActions:
    - Deny
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata:
    name: refit-deletion-protection-cascading
  spec:
    failurePolicy: Fail
    matchConditions:
    - expression: '!has(oldObject.metadata.deletionTimestamp)'
      name: not-terminating
    - expression: '!(has(dyn(oldObject).spec) && has(dyn(oldObject).spec.replicas) && dyn(oldObject).spec.replicas == 0)'
      name: not-scaled-to-zero
    matchConstraints:
      objectSelector:
        matchLabels:
          policy.kruise.io/delete-protection: Cascading
      resourceRules:
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - deployments
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - replicasets
        scope: '*'
      - apiGroups:
        - apps
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - clonesets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - statefulsets
        scope: '*'
      - apiGroups:
        - apps.kruise.io
        apiVersions:
        - '*'
        operations:
        - DELETE
        resources:
        - uniteddeployments
        scope: '*'
    validations:
    - expression: 'false'
      message: 'forbidden by ResourcesProtectionDeletion: it has the label policy.kruise.io/delete-protection=Cascading; scale it to 0 or remove the label first'
      reason: Forbidden
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicyBinding
  metadata:
    name: refit-deletion-protection-cascading
  spec:
    policyName: refit-deletion-protection-cascading
    validationActions:
    - Deny
