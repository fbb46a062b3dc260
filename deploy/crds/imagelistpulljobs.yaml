# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: imagelistpulljobs.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: ImageListPullJob
    listKind: ImageListPullJobList
    plural: imagelistpulljobs
    singular: imagelistpulljob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: TOTAL
      type: integer
    - jsonPath: .status.succeeded
      name: SUCCEEDED
      type: integer
    - jsonPath: .status.completed
      name: COMPLETED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Pulls several images onto nodes before any pod needs them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The images to pull, and where and how. The settings apply to each image by itself.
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
              imagePullPolicy:
                description: IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
                type: string
              images:
                description: From 1 to 255 images, each with a tag or a digest.
                items:
                  type: string
                type: array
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
            - images
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counters count images.
            properties:
              active:
                description: Images that some node is pulling.
                format: int32
                type: integer
              completed:
                description: Images that every node has pulled or given up on.
                format: int32
                type: integer
              completionTime:
                description: When the job ended. From then on the status is final.
                format: date-time
                type: string
              conditions:
                description: Ready once every node has every image. Stalled if an image has failed, or the spec is invalid.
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
                description: Images in the spec.
                format: int32
                type: integer
              failedImageStatuses:
                description: Images that failed on some node.
                items:
                  description: An image that failed on some node.
                  properties:
                    imagePullJob:
                      description: The ImagePullJob that lists the nodes.
                      type: string
                    message:
                      description: That job's message.
                      type: string
                    name:
                      description: The image.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Images that every node has.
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
    - jsonPath: .status.succeeded
      name: SUCCEEDED
      type: integer
    - jsonPath: .status.completed
      name: COMPLETED
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Pulls several images onto nodes before any pod needs them.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The images to pull, and where and how. The settings apply to each image by itself.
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
              imagePullPolicy:
                description: IfNotPresent (the default) skips nodes that have the image. Always asks the registry all the same.
                type: string
              images:
                description: From 1 to 255 images, each with a tag or a digest.
                items:
                  type: string
                type: array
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
            - images
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the job has come. The counters count images.
            properties:
              active:
                description: Images that some node is pulling.
                format: int32
                type: integer
              completed:
                description: Images that every node has pulled or given up on.
                format: int32
                type: integer
              completionTime:
                description: When the job ended. From then on the status is final.
                format: date-time
                type: string
              conditions:
                description: Ready once every node has every image. Stalled if an image has failed, or the spec is invalid.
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
                description: Images in the spec.
                format: int32
                type: integer
              failedImageStatuses:
                description: Images that failed on some node.
                items:
                  description: An image that failed on some node.
                  properties:
                    imagePullJob:
                      description: The ImagePullJob that lists the nodes.
                      type: string
                    message:
                      description: That job's message.
                      type: string
                    name:
                      description: The image.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              startTime:
                description: When the controller first saw the job.
                format: date-time
                type: string
              succeeded:
                description: Images that every node has.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
