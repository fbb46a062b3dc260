# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: nodepodprobes.apps.kruise.io
spec:
  group: apps.kruise.io
  names:
    kind: NodePodProbe
    listKind: NodePodProbeList
    plural: nodepodprobes
    singular: nodepodprobe
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Lists the probes that one node runs for PodProbeMarkers, and their results.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The probes that the node of the same name runs. Only the manager writes this.
            properties:
              podProbes:
                description: One entry for each pod that has probes.
                items:
                  description: The probes of one pod, from all markers.
                  properties:
                    IP:
                      description: The pod's IP, for information. The daemon finds the address by itself.
                      type: string
                    name:
                      description: The pod's name.
                      type: string
                    namespace:
                      description: The pod's namespace.
                      type: string
                    probes:
                      description: The probes, with those of older markers first.
                      items:
                        description: One probe of a pod.
                        properties:
                          containerName:
                            description: The container to probe.
                            type: string
                          name:
                            description: The marker's name and the probe's, with '#' between them.
                            type: string
                          probe:
                            description: What is run, and how often. Exactly one of exec, httpGet and tcpSocket must be set.
                            properties:
                              exec:
                                description: Runs a command in the container. Exit code 0 is a success.
                                properties:
                                  command:
                                    description: The program and its arguments. No shell is involved.
                                    items:
                                      type: string
                                    type: array
                                type: object
                              failureThreshold:
                                description: How many failures in a row make the state Failed. Defaults to 1.
                                format: int64
                                type: integer
                              grpc:
                                description: Not supported. It is here so that stored objects stay valid.
                                properties:
                                  port:
                                    description: Unused.
                                    format: int64
                                    type: integer
                                  service:
                                    description: Unused.
                                    type: string
                                required:
                                - port
                                type: object
                              httpGet:
                                description: Sends a GET request to the pod's IP. A status from 200 to 399 is a success.
                                properties:
                                  host:
                                    description: 'Must not be set: a probe reaches only its own pod.'
                                    type: string
                                  httpHeaders:
                                    description: Further headers of the request.
                                    items:
                                      description: One header of a request.
                                      properties:
                                        name:
                                          description: The header's name.
                                          type: string
                                        value:
                                          description: The header's value.
                                          type: string
                                      required:
                                      - name
                                      - value
                                      type: object
                                    type: array
                                  path:
                                    description: The path and query. Defaults to /.
                                    type: string
                                  port:
                                    description: A number, or the name of one of the container's ports.
                                    x-kubernetes-int-or-string: true
                                  scheme:
                                    description: HTTP (the default) or HTTPS. Certificates are not verified.
                                    type: string
                                required:
                                - port
                                type: object
                              initialDelaySeconds:
                                description: How long after the container's start the first run is. Defaults to 1.
                                format: int64
                                type: integer
                              periodSeconds:
                                description: The time from one run to the next. Defaults to 1.
                                format: int64
                                type: integer
                              successThreshold:
                                description: How many successes in a row make the state Succeeded. Defaults to 1.
                                format: int64
                                type: integer
                              tcpSocket:
                                description: Connects to the pod's IP. An accepted connection is a success.
                                properties:
                                  host:
                                    description: 'Must not be set: a probe reaches only its own pod.'
                                    type: string
                                  port:
                                    description: A number, or the name of one of the container's ports.
                                    x-kubernetes-int-or-string: true
                                required:
                                - port
                                type: object
                              terminationGracePeriodSeconds:
                                description: Has no effect, since these probes stop no container.
                                format: int64
                                type: integer
                              timeoutSeconds:
                                description: How long a run may take before it counts as failed. Defaults to 1.
                                format: int64
                                type: integer
                            type: object
                        required:
                        - name
                        - containerName
                        - probe
                        type: object
                      type: array
                    uid:
                      description: The pod's UID.
                      type: string
                  required:
                  - name
                  - namespace
                  - uid
                  - IP
                  type: object
                type: array
            type: object
          status:
            description: What the node's daemon reports.
            properties:
              podProbeStatuses:
                description: One entry for each pod that has results.
                items:
                  description: The results of one pod's probes.
                  properties:
                    name:
                      description: The pod's name.
                      type: string
                    namespace:
                      description: The pod's namespace.
                      type: string
                    probeStates:
                      description: One entry for each probe that has found its container.
                      items:
                        description: The result of one probe.
                        properties:
                          lastProbeTime:
                            description: The time of the run that last changed the state or the message.
                            format: date-time
                            type: string
                          lastTransitionTime:
                            description: When the state last changed.
                            format: date-time
                            type: string
                          message:
                            description: The output or the error, cut to 1024 bytes.
                            type: string
                          name:
                            description: The probe's name in the spec.
                            type: string
                          state:
                            description: Succeeded, Failed or Unknown.
                            type: string
                        type: object
                      type: array
                    problems:
                      description: The probes that cannot be run at present. They keep their last results.
                      items:
                        description: Why a probe cannot be run.
                        properties:
                          message:
                            description: The error.
                            type: string
                          name:
                            description: The probe's name in the spec.
                            type: string
                        type: object
                      type: array
                    uid:
                      description: The pod's UID.
                      type: string
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
