# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: persistentpodstates.apps.kruise.io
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
    kind: PersistentPodState
    listKind: PersistentPodStateList
    plural: persistentpodstates
    singular: persistentpodstate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: TARGET
      type: string
    - jsonPath: .status.recordedPods
      name: RECORDS
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Sends a recreated pod of a StatefulSet back to the node or zone where it ran.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Whose pods are recorded, and where they return to.
            properties:
              persistentPodAnnotations:
                description: Annotations of the pods that are published in the records. They are not put back on a pod.
                items:
                  properties:
                    key:
                      description: The annotation's key.
                      type: string
                  type: object
                type: array
              persistentPodStateRetentionPolicy:
                description: WhenScaled (the default) drops the record of a pod that is scaled away. WhenDeleted keeps it until the workload is deleted.
                type: string
              preferredPersistentTopology:
                description: A recreated pod prefers nodes that have the recorded values of these labels.
                items:
                  properties:
                    preference:
                      description: The labels that must all match.
                      properties:
                        keys:
                          description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.preferredPersistentTopology[].preference.nodeTopologyKeys.'
                          x-kubernetes-preserve-unknown-fields: true
                        nodeTopologyKeys:
                          description: The keys of node labels, such as kubernetes.io/hostname or topology.kubernetes.io/zone.
                          items:
                            type: string
                          type: array
                      type: object
                    weight:
                      description: How much the scheduler favours a node that matches, from 1 to 100.
                      format: int32
                      type: integer
                  type: object
                type: array
              requiredPersistentTopology:
                description: A recreated pod runs only on a node that has the recorded values of these labels.
                properties:
                  keys:
                    description: 'Refused: it is a field of v1beta1; in v1alpha1 use spec.requiredPersistentTopology.nodeTopologyKeys.'
                    x-kubernetes-preserve-unknown-fields: true
                  nodeTopologyKeys:
                    description: The keys of node labels, such as kubernetes.io/hostname or topology.kubernetes.io/zone.
                    items:
                      type: string
                    type: array
                type: object
              targetRef:
                description: A native, Advanced or listed custom StatefulSet in this namespace. It can only be changed between the native and the Advanced StatefulSet of one name.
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
            description: What the controller has recorded.
            properties:
              conditions:
                description: InForce, Ready and Stalled.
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
              podStates:
                additionalProperties:
                  description: Where one pod was last ready.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: The pod's values for the keys in persistentPodAnnotations.
                      type: object
                    nodeName:
                      description: The pod's node.
                      type: string
                    nodeTopologyLabels:
                      additionalProperties:
                        type: string
                      description: That node's values for the required and preferred keys.
                      type: object
                  type: object
                description: Where each pod was last ready, by the pod's name.
                type: object
              recordedPods:
                description: How many pods have a record.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: TARGET
      type: string
    - jsonPath: .status.recordedPods
      name: RECORDS
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: REASON
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Sends a recreated pod of a StatefulSet back to the node or zone where it ran.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Whose pods are recorded, and where they return to.
            properties:
              persistentPodAnnotations:
                description: Annotations of the pods that are published in the records. They are not put back on a pod.
                items:
                  properties:
                    key:
                      description: The annotation's key.
                      type: string
                  type: object
                type: array
              persistentPodStateRetentionPolicy:
                description: WhenScaled (the default) drops the record of a pod that is scaled away. WhenDeleted keeps it until the workload is deleted.
                enum:
                - WhenScaled
                - WhenDeleted
                type: string
              preferredPersistentTopology:
                description: A recreated pod prefers nodes that have the recorded values of these labels.
                items:
                  properties:
                    preference:
                      description: The labels that must all match.
                      properties:
                        keys:
                          description: The keys of node labels, such as kubernetes.io/hostname or topology.kubernetes.io/zone.
                          items:
                            type: string
                          type: array
                        nodeTopologyKeys:
                          description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.preferredPersistentTopology[].preference.keys.'
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    weight:
                      description: How much the scheduler favours a node that matches, from 1 to 100.
                      format: int32
                      minimum: 0.0
                      type: integer
                  type: object
                type: array
              requiredPersistentTopology:
                description: A recreated pod runs only on a node that has the recorded values of these labels.
                properties:
                  keys:
                    description: The keys of node labels, such as kubernetes.io/hostname or topology.kubernetes.io/zone.
                    items:
                      type: string
                    type: array
                  nodeTopologyKeys:
                    description: 'Refused: it is a field of v1alpha1; in v1beta1 use spec.requiredPersistentTopology.keys.'
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              targetRef:
                description: A native, Advanced or listed custom StatefulSet in this namespace. It can only be changed between the native and the Advanced StatefulSet of one name.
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
            description: What the controller has recorded.
            properties:
              conditions:
                description: InForce, Ready and Stalled.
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
              podStates:
                additionalProperties:
                  description: Where one pod was last ready.
                  properties:
                    annotations:
                      additionalProperties:
                        type: string
                      description: The pod's values for the keys in persistentPodAnnotations.
                      type: object
                    nodeName:
                      description: The pod's node.
                      type: string
                    nodeTopologyLabels:
                      additionalProperties:
                        type: string
                      description: That node's values for the required and preferred keys.
                      type: object
                  type: object
                description: Where each pod was last ready, by the pod's name.
                type: object
              recordedPods:
                description: How many pods have a record.
                format: int32
                type: integer
            type: object
        type: object
    served: false
    storage: false
    subresources:
      status: {}
