# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: resourcedistributions.apps.kruise.io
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
  group: apps.kruise.io
  names:
    kind: ResourceDistribution
    listKind: ResourceDistributionList
    plural: resourcedistributions
    shortNames:
    - distributor
    singular: resourcedistribution
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: TOTAL
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Keeps a copy of a Secret or ConfigMap in each of the chosen namespaces.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is distributed, and where to.
            properties:
              resource:
                description: A whole Secret or ConfigMap. Its namespace is ignored, and its kind and name cannot be changed.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targets:
                description: The namespaces that get a copy. kube-system and kube-public never do.
                properties:
                  allNamespaces:
                    description: Makes every namespace a target, including later ones.
                    type: boolean
                  excludedNamespaces:
                    description: Namespaces that are never targets.
                    properties:
                      list:
                        description: The namespaces.
                        items:
                          properties:
                            name:
                              description: The namespace's name.
                              type: string
                          type: object
                        type: array
                    type: object
                  includedNamespaces:
                    description: Namespaces that are targets, whatever their labels.
                    properties:
                      list:
                        description: The namespaces.
                        items:
                          properties:
                            name:
                              description: The namespace's name.
                              type: string
                          type: object
                        type: array
                    type: object
                  namespaceLabelSelector:
                    description: Namespaces that match are targets too. An empty selector matches none.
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
                  namespaceSelector:
                    description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.targets.namespaceLabelSelector.'
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            required:
            - resource
            - targets
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the distribution has come.
            properties:
              conditions:
                description: One condition for each way in which a namespace can fail.
                items:
                  description: One way in which a namespace can fail.
                  properties:
                    failedNamespace:
                      description: The namespaces that have failed in this way, in order of name.
                      items:
                        type: string
                      type: array
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    reason:
                      description: The cause in the first of those namespaces, or Succeeded.
                      type: string
                    status:
                      description: True if any namespace has failed in this way, and otherwise False.
                      type: string
                    type:
                      description: Which failure this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              desired:
                description: The number of target namespaces.
                format: int32
                type: integer
              failed:
                description: The targets that have none.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              succeeded:
                description: The targets that have a current copy.
                format: int32
                type: integer
              waiting:
                description: Why some namespaces are not as the spec says.
                items:
                  description: One reason to wait, and what it concerns.
                  properties:
                    count:
                      description: How many pods, PVCs or subsets it concerns.
                      format: int32
                      type: integer
                    reason:
                      description: The reason, in one word for programs.
                      type: string
                    subjects:
                      description: The first five of them.
                      items:
                        description: A pod, PVC or subset that is waited for.
                        properties:
                          detail:
                            description: The name of the budget, the image, the hook's label or finalizer, or the annotation that the reason is about. For other reasons, words for people.
                            type: string
                          name:
                            description: Its name. It is left out where the reason concerns the whole object.
                            type: string
                          namespace:
                            description: Its namespace, if the object that waits has none.
                            type: string
                          node:
                            description: The node of a DaemonSet's or a BroadcastJob's pod.
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: TOTAL
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .status.waiting[0].reason
      name: WAITING
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Keeps a copy of a Secret or ConfigMap in each of the chosen namespaces.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What is distributed, and where to.
            properties:
              resource:
                description: A whole Secret or ConfigMap. Its namespace is ignored, and its kind and name cannot be changed.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              targets:
                description: The namespaces that get a copy. kube-system and kube-public never do.
                properties:
                  allNamespaces:
                    description: Makes every namespace a target, including later ones.
                    type: boolean
                  excludedNamespaces:
                    description: Namespaces that are never targets.
                    properties:
                      list:
                        description: The namespaces.
                        items:
                          properties:
                            name:
                              description: The namespace's name.
                              type: string
                          type: object
                        type: array
                    type: object
                  includedNamespaces:
                    description: Namespaces that are targets, whatever their labels.
                    properties:
                      list:
                        description: The namespaces.
                        items:
                          properties:
                            name:
                              description: The namespace's name.
                              type: string
                          type: object
                        type: array
                    type: object
                  namespaceLabelSelector:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.targets.namespaceSelector.'
                    x-kubernetes-preserve-unknown-fields: true
                  namespaceSelector:
                    description: Namespaces that match are targets too. An empty selector matches none.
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
                type: object
            required:
            - resource
            - targets
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the distribution has come.
            properties:
              conditions:
                description: One condition for each way in which a namespace can fail.
                items:
                  description: One way in which a namespace can fail.
                  properties:
                    failedNamespaces:
                      description: The namespaces that have failed in this way, in order of name.
                      items:
                        type: string
                      type: array
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    reason:
                      description: The cause in the first of those namespaces, or Succeeded.
                      type: string
                    status:
                      description: True if any namespace has failed in this way, and otherwise False.
                      type: string
                    type:
                      description: Which failure this is about.
                      type: string
                  required:
                  - type
                  - status
                  type: object
                type: array
              desired:
                description: The number of target namespaces.
                format: int32
                type: integer
              failed:
                description: The targets that have none.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              succeeded:
                description: The targets that have a current copy.
                format: int32
                type: integer
              waiting:
                description: Why some namespaces are not as the spec says.
                items:
                  description: One reason to wait, and what it concerns.
                  properties:
                    count:
                      description: How many pods, PVCs or subsets it concerns.
                      format: int32
                      type: integer
                    reason:
                      description: The reason, in one word for programs.
                      type: string
                    subjects:
                      description: The first five of them.
                      items:
                        description: A pod, PVC or subset that is waited for.
                        properties:
                          detail:
                            description: The name of the budget, the image, the hook's label or finalizer, or the annotation that the reason is about. For other reasons, words for people.
                            type: string
                          name:
                            description: Its name. It is left out where the reason concerns the whole object.
                            type: string
                          namespace:
                            description: Its namespace, if the object that waits has none.
                            type: string
                          node:
                            description: The node of a DaemonSet's or a BroadcastJob's pod.
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
            type: object
        type: object
    served: false
    storage: false
    subresources:
      status: {}
