# Written by hack/generate; do not edit.
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: refit-critical
value: 1000000000
description: Refit's pods, which other pods need in order to be admitted.
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: refit-leader-election
spec:
  priorityLevelConfiguration:
    name: leader-election
  matchingPrecedence: 150
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: kruise-manager
            namespace: "kruise-system"
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["coordination.k8s.io"]
          resources: ["leases"]
          namespaces: ["*"]
          clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: refit-admission
spec:
  priorityLevelConfiguration:
    name: refit-admission
  matchingPrecedence: 940
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: kruise-manager
            namespace: "kruise-system"
      resourceRules:
        - verbs: ["get","list","watch"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
        - verbs: ["patch"]
          apiGroups: ["apps.kruise.io","policy.kruise.io"]
          resources: ["workloadspreads/status","podunavailablebudgets/status"]
          namespaces: ["*"]
          clusterScope: true
        - verbs: ["patch"]
          apiGroups: ["admissionregistration.k8s.io"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
        - verbs: ["create"]
          apiGroups: [""]
          resources: ["podtemplates"]
          namespaces: ["*"]
          clusterScope: true
        - verbs: ["create"]
          apiGroups: ["authorization.k8s.io"]
          resources: ["subjectaccessreviews"]
          namespaces: ["*"]
          clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: refit-manager
spec:
  priorityLevelConfiguration:
    name: refit-controllers
  matchingPrecedence: 950
  distinguisherMethod:
    type: ByNamespace
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount:
            name: kruise-manager
            namespace: "kruise-system"
      resourceRules:
        - verbs: ["*"]
          apiGroups: ["*"]
          resources: ["*"]
          namespaces: ["*"]
          clusterScope: true
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: refit-admission
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    lendablePercent: 25
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: refit-controllers
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 30
    lendablePercent: 50
    limitResponse:
      type: Queue
      queuing: {queues: 64, handSize: 6, queueLengthLimit: 50}
