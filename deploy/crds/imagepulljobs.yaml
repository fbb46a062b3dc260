# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: imagepulljobs.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: ImagePullJob
    listKind: ImagePullJobList
    plural: imagepulljobs
    singular: imagepulljob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: TOTAL
      type: integer
    - jsonPath: .status.active
      name: ACTIVE
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.message
      name: MESSAGE
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Pulls an image onto nodes before any pod needs it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The image to pull, and where and how.
            properties:
              completionPolicy:
                description: When the job ends.
                properties:
                  activeDeadlineSeconds:
                    description: Ends the job this long after its start, and counts unfinished nodes as failed.
                    format: int64
                    type: integer
                  ttlSecondsAfterFinished:
                    description: Deletes the job this long after its end.
                    format: int32
                    type: integer
                  type:
                    description: Always (the default) ends once every node has succeeded or failed. Never keeps covering new nodes, and repeats each node's pull daily.
                    type: string
                type: object
              image:
                description: The image, with a tag or a digest. The tag defaults to latest.
                type: string
              imagePullPolicy:
                description: IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
                type: string
              parallelism:
                description: How many nodes pull an image at once. Defaults to 1; 0 pauses.
                x-kubernetes-int-or-string: true
              podSelector:
                description: Pulls on the nodes that run a pod of this namespace with these labels.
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
              pullPolicy:
                description: How a pull is tried on each node.
                properties:
                  backoffLimit:
                    description: How often a failed attempt is repeated. Defaults to 3.
                    format: int32
                    type: integer
                  timeoutSeconds:
                    description: How long one attempt may take. Defaults to 600.
                    format: int32
                    type: integer
                type: object
              pullSecrets:
                description: The names of image pull secrets in this namespace.
                items:
                  type: string
                type: array
              sandboxConfig:
                description: Passed to the container runtime with each pull, as a pod's would be.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the runtime.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the runtime.
                    type: object
                type: object
              selector:
                description: 'Pulls on these nodes: give names or labels. Without this and podSelector, on all nodes.'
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
                  names:
                    description: The nodes' names.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - image
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counters count nodes.
            properties:
              active:
                description: Nodes that have been asked and have not finished.
                format: int32
                type: integer
              completionTime:
                description: When the job ended. From then on the status is final.
                format: date-time
                type: string
              conditions:
                description: Ready once every node has the image. Stalled if a node has failed, or the spec is invalid.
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
              desired:
                description: Nodes that the job selects.
                format: int32
                type: integer
              failed:
                description: Nodes that gave up, or did not finish in time.
                format: int32
                type: integer
              failedNodes:
                description: Their names.
                items:
                  type: string
                type: array
              message:
                description: The progress, what the job waits for, and why the first node failed.
                type: string
              nextNode:
                description: For a job with a podSelector, the first node by name that waits for its turn. It is empty while the job is held up.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              pullingNodes:
                description: For a job with a podSelector, the nodes that are pulling, apart from those whose daemon does not answer.
                items:
                  type: string
                type: array
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Nodes that have the image.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: TOTAL
      type: integer
    - jsonPath: .status.active
      name: ACTIVE
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEED
      type: integer
    - jsonPath: .status.failed
      name: FAILED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.message
      name: MESSAGE
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Pulls an image onto nodes before any pod needs it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The image to pull, and where and how.
            properties:
              completionPolicy:
                description: When the job ends.
                properties:
                  activeDeadlineSeconds:
                    description: Ends the job this long after its start, and counts unfinished nodes as failed.
                    format: int64
                    type: integer
                  ttlSecondsAfterFinished:
                    description: Deletes the job this long after its end.
                    format: int32
                    type: integer
                  type:
                    description: Always (the default) ends once every node has succeeded or failed. Never keeps covering new nodes, and repeats each node's pull daily.
                    type: string
                type: object
              image:
                description: The image, with a tag or a digest. The tag defaults to latest.
                type: string
              imagePullPolicy:
                description: IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
                type: string
              parallelism:
                description: How many nodes pull an image at once. Defaults to 1; 0 pauses.
                x-kubernetes-int-or-string: true
              podSelector:
                description: Pulls on the nodes that run a pod of this namespace with these labels.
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
              pullPolicy:
                description: How a pull is tried on each node.
                properties:
                  backoffLimit:
                    description: How often a failed attempt is repeated. Defaults to 3.
                    format: int32
                    type: integer
                  timeoutSeconds:
                    description: How long one attempt may take. Defaults to 600.
                    format: int32
                    type: integer
                type: object
              pullSecrets:
                description: The names of image pull secrets in this namespace.
                items:
                  type: string
                type: array
              sandboxConfig:
                description: Passed to the container runtime with each pull, as a pod's would be.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: Annotations for the runtime.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Labels for the runtime.
                    type: object
                type: object
              selector:
                description: 'Pulls on these nodes: give names or labels. Without this and podSelector, on all nodes.'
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
                  names:
                    description: The nodes' names.
                    items:
                      type: string
                    type: array
                type: object
            required:
            - image
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counters count nodes.
            properties:
              active:
                description: Nodes that have been asked and have not finished.
                format: int32
                type: integer
              completionTime:
                description: When the job ended. From then on the status is final.
                format: date-time
                type: string
              conditions:
                description: Ready once every node has the image. Stalled if a node has failed, or the spec is invalid.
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
              desired:
                description: Nodes that the job selects.
                format: int32
                type: integer
              failed:
                description: Nodes that gave up, or did not finish in time.
                format: int32
                type: integer
              failedNodes:
                description: Their names.
                items:
                  type: string
                type: array
              message:
                description: The progress, what the job waits for, and why the first node failed.
                type: string
              nextNode:
                description: For a job with a podSelector, the first node by name that waits for its turn. It is empty while the job is held up.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              pullingNodes:
                description: For a job with a podSelector, the nodes that are pulling, apart from those whose daemon does not answer.
                items:
                  type: string
                type: array
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Nodes that have the image.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
