# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: podunavailablebudgets.policy.kruise.io
spec:
  conversion:
    strategy: Webhook
    webhook:
      clientConfig:
        service:
          name: kruise-webhook-service
          namespace: kruise-system
          path: /convert
          port: 443
      conversionReviewVersions:
      - v1
  group: policy.kruise.io
  names:
    kind: PodUnavailableBudget
    listKind: PodUnavailableBudgetList
    plural: podunavailablebudgets
    shortNames:
    - pub
    singular: podunavailablebudget
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.unavailableAllowed
      name: Allowed
      type: integer
    - jsonPath: .status.currentAvailable
      name: Current
      type: integer
    - jsonPath: .status.desiredAvailable
      name: Desired
      type: integer
    - jsonPath: .status.totalReplicas
      name: Total
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Protecting")].reason
      name: Protection
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Limits how many pods of an application may be deleted, evicted or updated at once.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to protect, and how many of them may be unavailable.
            properties:
              ignoredPodSelector:
                description: 'Refused: it is a field of v1beta1; in v1alpha1 use metadata.annotations[refit.dev/ignored-pod-selector].'
                x-kubernetes-preserve-unknown-fields: true
              maxUnavailable:
                description: 'How many pods may be unavailable: a count, or a percentage of the total rounded up. Use this or minAvailable.'
                x-kubernetes-int-or-string: true
              minAvailable:
                description: 'How many pods must stay available: a count, or a percentage of the total rounded up. Use this or maxUnavailable.'
                x-kubernetes-int-or-string: true
              protectOperations:
                description: 'Refused: it is a field of v1beta1; in v1alpha1 use metadata.annotations[kruise.io/pub-protect-operations].'
                x-kubernetes-preserve-unknown-fields: true
              protectTotalReplicas:
                description: 'Refused: it is a field of v1beta1; in v1alpha1 use metadata.annotations[pub.kruise.io/protect-total-replicas].'
                x-kubernetes-preserve-unknown-fields: true
              selector:
                description: The labels of the pods to protect. Use this or targetRef. It cannot be changed.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              targetRef:
                description: The workload whose pods to protect. Use this or selector. It can be changed only to follow a migration.
                properties:
                  apiVersion:
                    description: The workload's group and version, such as apps/v1.
                    type: string
                  kind:
                    description: The workload's kind.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                type: object
            type: object
          status:
            default:
              observedGeneration: 0
            description: The budget's count. Admission spends from it, and the controller gives back.
            properties:
              conditions:
                description: Whether the budget protects any pod, and if not, why.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the condition was last renewed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, in one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              currentAvailable:
                description: Pods that are available, and not about to be disrupted.
                format: int32
                type: integer
              desiredAvailable:
                description: How many pods must stay available.
                format: int32
                type: integer
              disruptedPods:
                additionalProperties:
                  format: date-time
                  type: string
                description: Pods whose deletion or eviction was admitted but has not been seen yet, and since when.
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              totalReplicas:
                description: How many pods the workloads should have.
                format: int32
                type: integer
              unavailableAllowed:
                description: How many more pods may be disrupted now.
                format: int32
                type: integer
              unavailablePods:
                additionalProperties:
                  format: date-time
                  type: string
                description: Pods whose update was admitted a moment ago, and when.
                type: object
              upgradingPods:
                description: Those of unavailablePods in which a sidecar upgrade has been seen to begin.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.unavailableAllowed
      name: Allowed
      type: integer
    - jsonPath: .status.currentAvailable
      name: Current
      type: integer
    - jsonPath: .status.desiredAvailable
      name: Desired
      type: integer
    - jsonPath: .status.totalReplicas
      name: Total
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Protecting")].reason
      name: Protection
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Limits how many pods of an application may be deleted, evicted or updated at once.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which pods to protect, and how many of them may be unavailable.
            properties:
              ignoredPodSelector:
                description: Pods that count toward the budget, but may always be disrupted.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              maxUnavailable:
                description: 'How many pods may be unavailable: a count, or a percentage of the total rounded up. Use this or minAvailable.'
                x-kubernetes-int-or-string: true
              minAvailable:
                description: 'How many pods must stay available: a count, or a percentage of the total rounded up. Use this or maxUnavailable.'
                x-kubernetes-int-or-string: true
              protectOperations:
                description: What is guarded, of DELETE, EVICT, UPDATE and RESIZE. Defaults to the first three.
                items:
                  type: string
                type: array
              protectTotalReplicas:
                description: The total to count from, at least 1, instead of the replicas of the pods' workloads.
                format: int32
                type: integer
              selector:
                description: The labels of the pods to protect. Use this or targetRef. It cannot be changed.
                properties:
                  matchExpressions:
                    description: Further requirements on labels.
                    items:
                      description: A requirement on one label.
                      properties:
                        key:
                          description: The label's key.
                          type: string
                        operator:
                          description: In, NotIn, Exists or DoesNotExist.
                          type: string
                        values:
                          description: The values for In and NotIn.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: Labels that must have exactly these values.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              targetRef:
                description: The workload whose pods to protect. Use this or selector. It can be changed only to follow a migration.
                properties:
                  apiVersion:
                    description: The workload's group and version, such as apps/v1.
                    type: string
                  kind:
                    description: The workload's kind.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                type: object
            type: object
          status:
            default:
              observedGeneration: 0
            description: The budget's count. Admission spends from it, and the controller gives back.
            properties:
              conditions:
                description: Whether the budget protects any pod, and if not, why.
                items:
                  description: One aspect of the object's state.
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    lastUpdateTime:
                      description: When the condition was last renewed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    reason:
                      description: The cause, in one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: Which aspect this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              currentAvailable:
                description: Pods that are available, and not about to be disrupted.
                format: int32
                type: integer
              desiredAvailable:
                description: How many pods must stay available.
                format: int32
                type: integer
              disruptedPods:
                additionalProperties:
                  format: date-time
                  type: string
                description: Pods whose deletion or eviction was admitted but has not been seen yet, and since when.
                type: object
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              totalReplicas:
                description: How many pods the workloads should have.
                format: int32
                type: integer
              unavailableAllowed:
                description: How many more pods may be disrupted now.
                format: int32
                type: integer
              unavailablePods:
                additionalProperties:
                  format: date-time
                  type: string
                description: Pods whose update was admitted a moment ago, and when.
                type: object
              upgradingPods:
                description: Those of unavailablePods in which a sidecar upgrade has been seen to begin.
                items:
                  type: string
                type: array
            type: object
        type: object
    served: false
    storage: false
    subresources:
      status: {}
