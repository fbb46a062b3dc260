# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: volumeresizes.refit.dev
spec:
  group: refit.dev
  names:
    kind: VolumeResize
    listKind: VolumeResizeList
    plural: volumeresizes
    singular: volumeresize
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.statefulSetName
      name: STATEFULSET
      type: string
    - jsonPath: .status.totalClaims
      name: CLAIMS
      type: integer
    - jsonPath: .status.grownClaims
      name: GROWN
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
    - jsonPath: .spec.cloneSetName
      name: CLONESET
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Grows the volumes of a native or Advanced StatefulSet, or of a CloneSet.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which claims grow, and how.
            properties:
              claims:
                description: The least size of the claims made from each of these claim templates.
                items:
                  properties:
                    name:
                      description: The name of an entry in the set's volumeClaimTemplates.
                      type: string
                    size:
                      description: A quantity such as 20Gi.
                      x-kubernetes-int-or-string: true
                  required:
                  - name
                  - size
                  type: object
                type: array
              cloneSetName:
                description: A CloneSet in this namespace, in place of statefulSetName. Refit sets it when the size in the CloneSet's claim template is edited. It cannot be changed.
                type: string
              maxConcurrent:
                description: How many claims may be growing at once. Defaults to 1.
                format: int32
                type: integer
              paused:
                description: Starts nothing new. Claims that are growing go on.
                type: boolean
              restartAfterSeconds:
                description: How long a file system gets to grow under the running pod before a restart counts as required. Defaults to 300.
                format: int32
                type: integer
              restartPolicy:
                description: IfRequired (the default) evicts a pod whose file system grows only when it is mounted again. Never only reports that.
                type: string
              statefulSetName:
                description: A native or Advanced StatefulSet in this namespace. It cannot be changed.
                type: string
              templatePolicy:
                description: Keep (the default) leaves the StatefulSet as it is. Recreate also brings its claim templates up to date, for which a native set is deleted and created again while its pods keep running.
                type: string
            required:
            - claims
            type: object
          status:
            default:
              observedGeneration: 0
            description: What the controller last observed.
            properties:
              acceptedSizes:
                additionalProperties:
                  type: string
                description: The sizes that passed the checks, by claim template. New claims are created with them.
                type: object
              claims:
                description: The progress of each claim, up to 200, with the unfinished ones first.
                items:
                  properties:
                    capacity:
                      description: The size that it has, once it is bound.
                      type: string
                    message:
                      description: What it waits for, or the driver's error.
                      type: string
                    name:
                      description: The PersistentVolumeClaim's name.
                      type: string
                    request:
                      description: The size that it asks for.
                      type: string
                    state:
                      description: Pending, Growing, WaitingForMount, RestartRequired, DetachRequired, Done or Failed.
                      type: string
                  type: object
                type: array
              conditions:
                description: Ready, Progressing and TemplateInSync, and Stalled after a failure.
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
              grownClaims:
                description: Those of them that have their size, or will as soon as a pod mounts them.
                format: int32
                type: integer
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              revertedSizes:
                additionalProperties:
                  type: string
                description: Sizes for which the set is not recreated again, since something else created it with the old ones.
                type: object
              totalClaims:
                description: The claims that the sizes apply to.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
