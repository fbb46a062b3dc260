# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: clusterrolloutpolicies.refit.dev
spec:
  group: refit.dev
  names:
    kind: ClusterRolloutPolicy
    listKind: ClusterRolloutPolicyList
    plural: clusterrolloutpolicies
    singular: clusterrolloutpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.kinds
      name: KINDS
      type: string
    - jsonPath: .spec.onFailure
      name: ON-FAILURE
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Takes the rollouts of workloads in all namespaces through stages, judges them, and undoes those that fail.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which workloads are rolled out in stages, and how their new revisions are judged.
            properties:
              bakeSeconds:
                description: How long a stage's pods must be ready before the stage passes. Defaults to 60.
                format: int32
                type: integer
              checks:
                description: At most 10 Prometheus queries whose results must stay within bounds.
                items:
                  properties:
                    delaySeconds:
                      description: How long a pod must have had the new revision to be in $newPods. It should cover the query's range. Defaults to 60.
                      format: int32
                      type: integer
                    max:
                      description: The highest result that passes. Quote a fraction, as in "0.5".
                      x-kubernetes-int-or-string: true
                    min:
                      description: The lowest result that passes. Quote a fraction, as in "0.99".
                      x-kubernetes-int-or-string: true
                    name:
                      description: Names the check in the status and in events.
                      type: string
                    query:
                      description: PromQL that gives one number. $namespace, $workload, $newPods and $oldPods each become a quoted string.
                      type: string
                  required:
                  - name
                  - query
                  type: object
                type: array
              kinds:
                description: Any of CloneSet, StatefulSet, DaemonSet, UnitedDeployment and SidecarSet. Defaults to all.
                items:
                  type: string
                type: array
              maxRestarts:
                description: How often a container of the new revision may restart, besides the update's own restart. Defaults to 2.
                format: int32
                type: integer
              namespaceSelector:
                description: Picks the namespaces of a ClusterRolloutPolicy. Defaults to all.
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
              onFailure:
                description: RollBack, Halt, or Auto (the default), which halts a workload that has volumeClaimTemplates and rolls any other back.
                type: string
              readySeconds:
                description: How long a container of the new revision may be unready on end. Defaults to 600.
                format: int32
                type: integer
              selector:
                description: Picks workloads by their own labels. It is required, and {} picks all.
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
              stages:
                description: At most 20 stages. Defaults to 1 pod and then 25%. A last stage of 100% is implied.
                items:
                  properties:
                    approval:
                      description: The stage passes only when it is promoted, for example with kubectl refit promote.
                      type: boolean
                    bakeSeconds:
                      description: Replaces the policy's bakeSeconds for this stage.
                      format: int32
                      type: integer
                    nodes:
                      description: Picks the nodes among which pods counts. It needs kinds to be [DaemonSet].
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
                    pods:
                      description: How many pods may have the new revision. A percentage is rounded up. With nodes, it defaults to 100%.
                      x-kubernetes-int-or-string: true
                  type: object
                type: array
              tolerance:
                description: How many of the new revision's pods may fail. A percentage is rounded down. Defaults to 10%.
                x-kubernetes-int-or-string: true
            type: object
        type: object
    served: true
    storage: true
