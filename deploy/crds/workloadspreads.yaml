# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: workloadspreads.apps.kruise.io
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
    kind: WorkloadSpread
    listKind: WorkloadSpreadList
    plural: workloadspreads
    shortNames:
    - ws
    singular: workloadspread
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: WorkloadName
      type: string
    - jsonPath: .spec.targetRef.kind
      name: WorkloadKind
      type: string
    - jsonPath: .spec.scheduleStrategy.type
      name: Adaptive
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Divides the pods of one workload between subsets of nodes, by count or by share.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, and the subsets that its pods go to.
            properties:
              scheduleStrategy:
                description: What happens to a pod that finds no node in its subset.
                properties:
                  adaptive:
                    description: Settings for Adaptive.
                    properties:
                      disableSimulationSchedule:
                        description: Scheduling is never simulated, whatever this says.
                        type: boolean
                      rescheduleCriticalSeconds:
                        description: How long a pod may find no node before it is deleted, so that its replacement joins a later subset.
                        format: int32
                        type: integer
                    type: object
                  type:
                    description: Fixed (the default) leaves it pending. Adaptive moves it to a later subset.
                    enum:
                    - Adaptive
                    - Fixed
                    - ''
                    type: string
                type: object
              subsets:
                description: A new pod joins the first of these that has room.
                items:
                  description: Some nodes, and how many pods go there.
                  properties:
                    maxReplicas:
                      description: 'The most pods: a count, or a percentage of the workload''s size rounded up. Unlimited if unset.'
                      x-kubernetes-int-or-string: true
                    name:
                      description: Unique in this spread. Pods remember it, so renaming a subset leaves them in none.
                      type: string
                    patch:
                      description: A strategic merge patch for the metadata and spec of new pods.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    preferredNodeSelector:
                      description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.subsets[].preferredNodeSelectorTerms.'
                      x-kubernetes-preserve-unknown-fields: true
                    preferredNodeSelectorTerms:
                      description: The nodes that these pods prefer.
                      items:
                        description: A preference for some nodes.
                        properties:
                          preference:
                            description: Requirements on a node, all of which must hold.
                            properties:
                              matchExpressions:
                                description: Requirements on the node's labels.
                                items:
                                  description: A requirement on one label or field.
                                  properties:
                                    key:
                                      description: The label or field.
                                      type: string
                                    operator:
                                      description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                      type: string
                                    values:
                                      description: The values for In and NotIn, or one integer for Gt and Lt.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchFields:
                                description: Requirements on the node's metadata.name.
                                items:
                                  description: A requirement on one label or field.
                                  properties:
                                    key:
                                      description: The label or field.
                                      type: string
                                    operator:
                                      description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                      type: string
                                    values:
                                      description: The values for In and NotIn, or one integer for Gt and Lt.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                            type: object
                            x-kubernetes-map-type: atomic
                          weight:
                            description: How much it counts, from 1 to 100.
                            format: int32
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      type: array
                    requiredNodeSelector:
                      description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.subsets[].requiredNodeSelectorTerm.'
                      x-kubernetes-preserve-unknown-fields: true
                    requiredNodeSelectorTerm:
                      description: The nodes that these pods must run on, in addition to their own node affinity.
                      properties:
                        matchExpressions:
                          description: Requirements on the node's labels.
                          items:
                            description: A requirement on one label or field.
                            properties:
                              key:
                                description: The label or field.
                                type: string
                              operator:
                                description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                type: string
                              values:
                                description: The values for In and NotIn, or one integer for Gt and Lt.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchFields:
                          description: Requirements on the node's metadata.name.
                          items:
                            description: A requirement on one label or field.
                            properties:
                              key:
                                description: The label or field.
                                type: string
                              operator:
                                description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                type: string
                              values:
                                description: The values for In and NotIn, or one integer for Gt and Lt.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                      x-kubernetes-map-type: atomic
                    tolerations:
                      description: Added to the pods' own tolerations.
                      items:
                        description: Lets pods run on nodes that have a taint.
                        properties:
                          effect:
                            description: NoSchedule, PreferNoSchedule or NoExecute; empty for all.
                            type: string
                          key:
                            description: The taint's key; empty for all.
                            type: string
                          operator:
                            description: Equal (the default) or Exists.
                            type: string
                          tolerationSeconds:
                            description: How long a pod stays after a NoExecute taint appears.
                            format: int64
                            type: integer
                          value:
                            description: The taint's value, for Equal.
                            type: string
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                type: array
              targetFilter:
                description: Narrows the spread to a part of the workload.
                properties:
                  replicasPathList:
                    description: Percentages are of the sum of the workload's integers at these paths, such as spec.groups.1.replicas.
                    items:
                      type: string
                    type: array
                  selector:
                    description: Only pods with these labels are spread.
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
              targetRef:
                description: The workload, in the same namespace. It need not exist yet, and can be changed only to follow a migration.
                properties:
                  apiVersion:
                    description: The workload's group and version.
                    type: string
                  kind:
                    description: CloneSet, Deployment, ReplicaSet, Job, StatefulSet, or a kind allowed in kruise-configuration.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - subsets
            - targetRef
            type: object
          status:
            default:
              observedGeneration: 0
            description: How the pods are spread.
            properties:
              conditions:
                description: Whether every pod is in a subset and has a node, and if not, why.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              subsetStatuses:
                description: The subsets, with the pods of all versions together.
                items:
                  description: The pods of one subset.
                  properties:
                    conditions:
                      description: 'With Adaptive: whether the subset''s nodes have room.'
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
                    creatingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Pods that were given a place and have not been seen yet, and since when.
                      type: object
                    deletingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Pods whose deletion was requested and has not been seen yet, and since when.
                      type: object
                    missingReplicas:
                      description: How many more pods it takes, or -1 for any number.
                      format: int32
                      type: integer
                    name:
                      description: The subset's name.
                      type: string
                    replicas:
                      description: Its pods that are neither terminating nor finished.
                      format: int32
                      type: integer
                  required:
                  - name
                  - replicas
                  - missingReplicas
                  type: object
                type: array
              versionedSubsetStatuses:
                additionalProperties:
                  items:
                    description: The pods of one subset.
                    properties:
                      conditions:
                        description: 'With Adaptive: whether the subset''s nodes have room.'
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
                      creatingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Pods that were given a place and have not been seen yet, and since when.
                        type: object
                      deletingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Pods whose deletion was requested and has not been seen yet, and since when.
                        type: object
                      missingReplicas:
                        description: How many more pods it takes, or -1 for any number.
                        format: int32
                        type: integer
                      name:
                        description: The subset's name.
                        type: string
                      replicas:
                        description: Its pods that are neither terminating nor finished.
                        format: int32
                        type: integer
                    required:
                    - name
                    - replicas
                    - missingReplicas
                    type: object
                  type: array
                description: The subsets for each version of the pods. Limits apply to each version by itself.
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: WorkloadName
      type: string
    - jsonPath: .spec.targetRef.kind
      name: WorkloadKind
      type: string
    - jsonPath: .spec.scheduleStrategy.type
      name: Adaptive
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Divides the pods of one workload between subsets of nodes, by count or by share.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The workload, and the subsets that its pods go to.
            properties:
              scheduleStrategy:
                description: What happens to a pod that finds no node in its subset.
                properties:
                  adaptive:
                    description: Settings for Adaptive.
                    properties:
                      disableSimulationSchedule:
                        description: Scheduling is never simulated, whatever this says.
                        type: boolean
                      rescheduleCriticalSeconds:
                        description: How long a pod may find no node before it is deleted, so that its replacement joins a later subset.
                        format: int32
                        type: integer
                    type: object
                  type:
                    description: Fixed (the default) leaves it pending. Adaptive moves it to a later subset.
                    enum:
                    - Adaptive
                    - Fixed
                    - ''
                    type: string
                type: object
              subsets:
                description: A new pod joins the first of these that has room.
                items:
                  description: Some nodes, and how many pods go there.
                  properties:
                    maxReplicas:
                      description: 'The most pods: a count, or a percentage of the workload''s size rounded up. Unlimited if unset.'
                      x-kubernetes-int-or-string: true
                    name:
                      description: Unique in this spread. Pods remember it, so renaming a subset leaves them in none.
                      type: string
                    patch:
                      description: A strategic merge patch for the metadata and spec of new pods.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    preferredNodeSelector:
                      description: The nodes that these pods prefer.
                      items:
                        description: A preference for some nodes.
                        properties:
                          preference:
                            description: Requirements on a node, all of which must hold.
                            properties:
                              matchExpressions:
                                description: Requirements on the node's labels.
                                items:
                                  description: A requirement on one label or field.
                                  properties:
                                    key:
                                      description: The label or field.
                                      type: string
                                    operator:
                                      description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                      type: string
                                    values:
                                      description: The values for In and NotIn, or one integer for Gt and Lt.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                              matchFields:
                                description: Requirements on the node's metadata.name.
                                items:
                                  description: A requirement on one label or field.
                                  properties:
                                    key:
                                      description: The label or field.
                                      type: string
                                    operator:
                                      description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                      type: string
                                    values:
                                      description: The values for In and NotIn, or one integer for Gt and Lt.
                                      items:
                                        type: string
                                      type: array
                                  required:
                                  - key
                                  - operator
                                  type: object
                                type: array
                            type: object
                            x-kubernetes-map-type: atomic
                          weight:
                            description: How much it counts, from 1 to 100.
                            format: int32
                            type: integer
                        required:
                        - weight
                        - preference
                        type: object
                      type: array
                    preferredNodeSelectorTerms:
                      description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.subsets[].preferredNodeSelector.'
                      x-kubernetes-preserve-unknown-fields: true
                    requiredNodeSelector:
                      description: The nodes that these pods must run on, in addition to their own node affinity.
                      properties:
                        matchExpressions:
                          description: Requirements on the node's labels.
                          items:
                            description: A requirement on one label or field.
                            properties:
                              key:
                                description: The label or field.
                                type: string
                              operator:
                                description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                type: string
                              values:
                                description: The values for In and NotIn, or one integer for Gt and Lt.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchFields:
                          description: Requirements on the node's metadata.name.
                          items:
                            description: A requirement on one label or field.
                            properties:
                              key:
                                description: The label or field.
                                type: string
                              operator:
                                description: In, NotIn, Exists, DoesNotExist, Gt or Lt.
                                type: string
                              values:
                                description: The values for In and NotIn, or one integer for Gt and Lt.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                      x-kubernetes-map-type: atomic
                    requiredNodeSelectorTerm:
                      description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.subsets[].requiredNodeSelector.'
                      x-kubernetes-preserve-unknown-fields: true
                    tolerations:
                      description: Added to the pods' own tolerations.
                      items:
                        description: Lets pods run on nodes that have a taint.
                        properties:
                          effect:
                            description: NoSchedule, PreferNoSchedule or NoExecute; empty for all.
                            type: string
                          key:
                            description: The taint's key; empty for all.
                            type: string
                          operator:
                            description: Equal (the default) or Exists.
                            type: string
                          tolerationSeconds:
                            description: How long a pod stays after a NoExecute taint appears.
                            format: int64
                            type: integer
                          value:
                            description: The taint's value, for Equal.
                            type: string
                        type: object
                      type: array
                  required:
                  - name
                  type: object
                type: array
              targetFilter:
                description: Narrows the spread to a part of the workload.
                properties:
                  replicasPathList:
                    description: Percentages are of the sum of the workload's integers at these paths, such as spec.groups.1.replicas.
                    items:
                      type: string
                    type: array
                  selector:
                    description: Only pods with these labels are spread.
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
              targetRef:
                description: The workload, in the same namespace. It need not exist yet, and can be changed only to follow a migration.
                properties:
                  apiVersion:
                    description: The workload's group and version.
                    type: string
                  kind:
                    description: CloneSet, Deployment, ReplicaSet, Job, StatefulSet, or a kind allowed in kruise-configuration.
                    type: string
                  name:
                    description: The workload's name.
                    type: string
                required:
                - apiVersion
                - kind
                - name
                type: object
            required:
            - subsets
            - targetRef
            type: object
          status:
            default:
              observedGeneration: 0
            description: How the pods are spread.
            properties:
              conditions:
                description: Whether every pod is in a subset and has a node, and if not, why.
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
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              subsetStatuses:
                description: The subsets, with the pods of all versions together.
                items:
                  description: The pods of one subset.
                  properties:
                    conditions:
                      description: 'With Adaptive: whether the subset''s nodes have room.'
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
                          observedGeneration:
                            description: The generation of the spec that the condition is about.
                            format: int64
                            type: integer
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
                    creatingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Pods that were given a place and have not been seen yet, and since when.
                      type: object
                    deletingPods:
                      additionalProperties:
                        format: date-time
                        type: string
                      description: Pods whose deletion was requested and has not been seen yet, and since when.
                      type: object
                    missingReplicas:
                      description: How many more pods it takes, or -1 for any number.
                      format: int32
                      type: integer
                    name:
                      description: The subset's name.
                      type: string
                    replicas:
                      description: Its pods that are neither terminating nor finished.
                      format: int32
                      type: integer
                  required:
                  - name
                  - replicas
                  - missingReplicas
                  type: object
                type: array
              versionedSubsetStatuses:
                additionalProperties:
                  items:
                    description: The pods of one subset.
                    properties:
                      conditions:
                        description: 'With Adaptive: whether the subset''s nodes have room.'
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
                            observedGeneration:
                              description: The generation of the spec that the condition is about.
                              format: int64
                              type: integer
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
                      creatingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Pods that were given a place and have not been seen yet, and since when.
                        type: object
                      deletingPods:
                        additionalProperties:
                          format: date-time
                          type: string
                        description: Pods whose deletion was requested and has not been seen yet, and since when.
                        type: object
                      missingReplicas:
                        description: How many more pods it takes, or -1 for any number.
                        format: int32
                        type: integer
                      name:
                        description: The subset's name.
                        type: string
                      replicas:
                        description: Its pods that are neither terminating nor finished.
                        format: int32
                        type: integer
                    required:
                    - name
                    - replicas
                    - missingReplicas
                    type: object
                  type: array
                description: The subsets for each version of the pods. Limits apply to each version by itself.
                type: object
            type: object
        type: object
    served: false
    storage: false
    subresources:
      status: {}
