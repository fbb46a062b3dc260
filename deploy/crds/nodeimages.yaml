# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: nodeimages.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: NodeImage
    listKind: NodeImageList
    plural: nodeimages
    singular: nodeimage
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.desired
      name: DESIRED
      type: integer
    - jsonPath: .status.pulling
      name: PULLING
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lists the images that one node should pull, and how far it has come.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The images that the node of the same name should pull.
            properties:
              images:
                additionalProperties:
                  description: The tags of one image to pull.
                  properties:
                    pullSecrets:
                      description: Secrets in the daemon's namespace. A tag that jobs own is pulled only with those jobs' own.
                      items:
                        description: A pull secret.
                        properties:
                          mode:
                            description: '`batch` for a copy that the manager made for jobs.'
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                          namespace:
                            description: The daemon's namespace; it can read no other.
                            type: string
                        type: object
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
                    tags:
                      description: Each is pulled once for each of its versions.
                      items:
                        description: One pull.
                        properties:
                          createdAt:
                            description: When this version was asked for. Defaults to now.
                            format: date-time
                            type: string
                          imagePullPolicy:
                            description: IfNotPresent skips the pull where the node has the image. Otherwise the registry is always asked.
                            type: string
                          ownerReferences:
                            description: Who asked. The tag is removed with the last of them.
                            items:
                              description: An object that asked for a pull.
                              properties:
                                apiVersion:
                                  description: Its group and version.
                                  type: string
                                fieldPath:
                                  description: The part of it that asked, for information.
                                  type: string
                                kind:
                                  description: Its kind.
                                  type: string
                                name:
                                  description: Its name.
                                  type: string
                                namespace:
                                  description: Its namespace.
                                  type: string
                                resourceVersion:
                                  description: Its state when it asked, for information.
                                  type: string
                                uid:
                                  description: Its UID.
                                  type: string
                              type: object
                            type: array
                          pullPolicy:
                            description: How long a pull is tried, and how long its result is kept.
                            properties:
                              activeDeadlineSeconds:
                                description: How long all attempts together may take.
                                format: int64
                                type: integer
                              backoffLimit:
                                description: How often a failed attempt is repeated. Defaults to 3.
                                format: int32
                                type: integer
                              timeoutSeconds:
                                description: How long one attempt may take. Defaults to 600.
                                format: int32
                                type: integer
                              ttlSecondsAfterFinished:
                                description: How long after the pull has ended the tag is removed from this object. The image stays on the node.
                                format: int32
                                type: integer
                            type: object
                          tag:
                            description: A tag, or a digest such as sha256:….
                            type: string
                          version:
                            description: Raise it to pull again.
                            format: int64
                            type: integer
                        required:
                        - tag
                        type: object
                      type: array
                  required:
                  - tags
                  type: object
                description: By image name, without tag. At most 256.
                type: object
            type: object
          status:
            description: What the node's daemon reports. The counters count tags.
            properties:
              desired:
                description: Tags in the spec.
                format: int32
                type: integer
              failed:
                description: Tags that were given up on.
                format: int32
                type: integer
              firstSyncStatus:
                description: Never set; it is here so that stored objects stay valid.
                properties:
                  message:
                    description: Unused.
                    type: string
                  status:
                    description: Unused.
                    type: string
                  syncAt:
                    description: Unused.
                    format: date-time
                    type: string
                type: object
              imageStatuses:
                additionalProperties:
                  description: The pulls of one image.
                  properties:
                    tags:
                      description: One entry for each tag.
                      items:
                        description: The state of one pull.
                        properties:
                          completionTime:
                            description: When the pull ended. From then on this entry is final.
                            format: date-time
                            type: string
                          failedNamespaces:
                            description: A tag with owners in several namespaces is pulled for each with its own secrets. These failed, whatever the phase says.
                            items:
                              description: Why a pull failed for the owners in one namespace.
                              properties:
                                message:
                                  description: The last error.
                                  type: string
                                namespace:
                                  description: The owners' namespace.
                                  type: string
                              type: object
                            type: array
                          imageID:
                            description: The image's name and the runtime's ID for it.
                            type: string
                          message:
                            description: The last error.
                            type: string
                          phase:
                            description: Waiting, Pulling, Succeeded or Failed.
                            type: string
                          progress:
                            description: 100 once the pull has succeeded; runtimes report nothing in between.
                            format: int32
                            type: integer
                          startTime:
                            description: When the first attempt began.
                            format: date-time
                            type: string
                          tag:
                            description: The tag or digest.
                            type: string
                          version:
                            description: The version in the spec that this answers.
                            format: int64
                            type: integer
                        type: object
                      type: array
                  type: object
                description: By image name.
                type: object
              pulling:
                description: Tags that are being pulled.
                format: int32
                type: integer
              succeeded:
                description: Tags that are on the node.
                format: int32
                type: integer
              waiting:
                description: Tags that wait for their turn.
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
      name: DESIRED
      type: integer
    - jsonPath: .status.pulling
      name: PULLING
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
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Lists the images that one node should pull, and how far it has come.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The images that the node of the same name should pull.
            properties:
              images:
                additionalProperties:
                  description: The tags of one image to pull.
                  properties:
                    pullSecrets:
                      description: Secrets in the daemon's namespace. A tag that jobs own is pulled only with those jobs' own.
                      items:
                        description: A pull secret.
                        properties:
                          mode:
                            description: '`batch` for a copy that the manager made for jobs.'
                            type: string
                          name:
                            description: The Secret's name.
                            type: string
                          namespace:
                            description: The daemon's namespace; it can read no other.
                            type: string
                        type: object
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
                    tags:
                      description: Each is pulled once for each of its versions.
                      items:
                        description: One pull.
                        properties:
                          createdAt:
                            description: When this version was asked for. Defaults to now.
                            format: date-time
                            type: string
                          imagePullPolicy:
                            description: IfNotPresent skips the pull where the node has the image. Otherwise the registry is always asked.
                            type: string
                          ownerReferences:
                            description: Who asked. The tag is removed with the last of them.
                            items:
                              description: An object that asked for a pull.
                              properties:
                                apiVersion:
                                  description: Its group and version.
                                  type: string
                                fieldPath:
                                  description: The part of it that asked, for information.
                                  type: string
                                kind:
                                  description: Its kind.
                                  type: string
                                name:
                                  description: Its name.
                                  type: string
                                namespace:
                                  description: Its namespace.
                                  type: string
                                resourceVersion:
                                  description: Its state when it asked, for information.
                                  type: string
                                uid:
                                  description: Its UID.
                                  type: string
                              type: object
                            type: array
                          pullPolicy:
                            description: How long a pull is tried, and how long its result is kept.
                            properties:
                              activeDeadlineSeconds:
                                description: How long all attempts together may take.
                                format: int64
                                type: integer
                              backoffLimit:
                                description: How often a failed attempt is repeated. Defaults to 3.
                                format: int32
                                type: integer
                              timeoutSeconds:
                                description: How long one attempt may take. Defaults to 600.
                                format: int32
                                type: integer
                              ttlSecondsAfterFinished:
                                description: How long after the pull has ended the tag is removed from this object. The image stays on the node.
                                format: int32
                                type: integer
                            type: object
                          tag:
                            description: A tag, or a digest such as sha256:….
                            type: string
                          version:
                            description: Raise it to pull again.
                            format: int64
                            type: integer
                        required:
                        - tag
                        type: object
                      type: array
                  required:
                  - tags
                  type: object
                description: By image name, without tag. At most 256.
                type: object
            type: object
          status:
            description: What the node's daemon reports. The counters count tags.
            properties:
              desired:
                description: Tags in the spec.
                format: int32
                type: integer
              failed:
                description: Tags that were given up on.
                format: int32
                type: integer
              firstSyncStatus:
                description: Never set; it is here so that stored objects stay valid.
                properties:
                  message:
                    description: Unused.
                    type: string
                  status:
                    description: Unused.
                    type: string
                  syncAt:
                    description: Unused.
                    format: date-time
                    type: string
                type: object
              imageStatuses:
                additionalProperties:
                  description: The pulls of one image.
                  properties:
                    tags:
                      description: One entry for each tag.
                      items:
                        description: The state of one pull.
                        properties:
                          completionTime:
                            description: When the pull ended. From then on this entry is final.
                            format: date-time
                            type: string
                          failedNamespaces:
                            description: A tag with owners in several namespaces is pulled for each with its own secrets. These failed, whatever the phase says.
                            items:
                              description: Why a pull failed for the owners in one namespace.
                              properties:
                                message:
                                  description: The last error.
                                  type: string
                                namespace:
                                  description: The owners' namespace.
                                  type: string
                              type: object
                            type: array
                          imageID:
                            description: The image's name and the runtime's ID for it.
                            type: string
                          message:
                            description: The last error.
                            type: string
                          phase:
                            description: Waiting, Pulling, Succeeded or Failed.
                            type: string
                          progress:
                            description: 100 once the pull has succeeded; runtimes report nothing in between.
                            format: int32
                            type: integer
                          startTime:
                            description: When the first attempt began.
                            format: date-time
                            type: string
                          tag:
                            description: The tag or digest.
                            type: string
                          version:
                            description: The version in the spec that this answers.
                            format: int64
                            type: integer
                        type: object
                      type: array
                  type: object
                description: By image name.
                type: object
              pulling:
                description: Tags that are being pulled.
                format: int32
                type: integer
              succeeded:
                description: Tags that are on the node.
                format: int32
                type: integer
              waiting:
                description: Tags that wait for their turn.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
