# Written by hack/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    helm.sh/resource-policy: keep
    kustomize.toolkit.fluxcd.io/prune: disabled
  name: containerrecreaterequests.apps.kruise.io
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
    kind: ContainerRecreateRequest
    listKind: ContainerRecreateRequestList
    plural: containerrecreaterequests
    shortNames:
    - crr
    singular: containerrecreaterequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: PHASE
      type: string
    - jsonPath: .spec.podName
      name: POD
      type: string
    - jsonPath: .metadata.labels.crr\.apps\.kruise\.io/node-name
      name: NODE
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Restarts some containers of a running pod, and keeps the pod.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which containers to restart, and how. It cannot be changed.
            properties:
              activeDeadlineSeconds:
                description: The request is given up this long after its creation. At least 3.
                format: int64
                type: integer
              containers:
                description: The containers to restart, in the order in which they are stopped.
                items:
                  properties:
                    name:
                      description: A container of the pod, or an init container with restartPolicy Always.
                      type: string
                    ports:
                      description: The container's ports, copied from the pod for an httpGet hook. Leave it out.
                      items:
                        properties:
                          containerPort:
                            description: The port on the pod's IP.
                            format: int32
                            type: integer
                          hostIP:
                            description: The node's address that hostPort is bound to.
                            type: string
                          hostPort:
                            description: The port on the node.
                            format: int32
                            type: integer
                          name:
                            description: What a hook may call the port.
                            type: string
                          protocol:
                            description: TCP, UDP or SCTP.
                            type: string
                        required:
                        - containerPort
                        type: object
                      type: array
                    preStop:
                      description: The container's preStop hook, copied from the pod. Leave it out.
                      properties:
                        exec:
                          description: Runs a command in the container.
                          properties:
                            command:
                              description: The program and its arguments.
                              items:
                                type: string
                              type: array
                          type: object
                        httpGet:
                          description: Sends an HTTP request.
                          properties:
                            host:
                              description: Defaults to the pod's IP.
                              type: string
                            httpHeaders:
                              description: Further headers.
                              items:
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                  value:
                                    description: Its value.
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            path:
                              description: The path and query.
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                            scheme:
                              description: HTTP or HTTPS.
                              type: string
                          required:
                          - port
                          type: object
                        tcpSocket:
                          description: Kubernetes accepts this kind of hook, but it always fails.
                          properties:
                            host:
                              description: Defaults to the pod's IP.
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                          required:
                          - port
                          type: object
                      type: object
                    statusContext:
                      description: The container as it was when the request was made. Leave it out.
                      properties:
                        containerID:
                          description: Its ID in the container runtime.
                          type: string
                        restartCount:
                          description: How often it had restarted.
                          format: int32
                          type: integer
                      required:
                      - containerID
                      - restartCount
                      type: object
                  required:
                  - name
                  type: object
                type: array
              podName:
                description: A pod in the request's namespace.
                type: string
              strategy:
                description: How the containers are restarted.
                properties:
                  failurePolicy:
                    description: Fail (the default) gives up when a container cannot be stopped. Ignore goes on with the next.
                    type: string
                  forceRecreate:
                    description: Also stops a container that has restarted by itself since the request was made.
                    type: boolean
                  minStartedSeconds:
                    description: How long a new container must have run before it counts as a success.
                    format: int32
                    type: integer
                  orderedRecreate:
                    description: Waits for each container to be ready again before it stops the next.
                    type: boolean
                  terminationGracePeriodSeconds:
                    description: How long the preStop hook and the container together may take to end. Defaults to the pod's.
                    format: int64
                    type: integer
                  unreadyGracePeriodSeconds:
                    description: How long the pod is out of its Services before the first stop. Defaults to 1, or to 0 for a pod that has neither the KruisePodReady nor the InPlaceUpdateReady readiness gate, and so stays in them.
                    format: int64
                    type: integer
                type: object
              ttlSecondsAfterFinished:
                description: The request is deleted this long after it has completed.
                format: int32
                type: integer
            required:
            - podName
            - containers
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the request has come.
            properties:
              completionTime:
                description: When the request completed.
                format: date-time
                type: string
              conditions:
                description: Ready once every container has restarted. Stalled if the request has ended otherwise.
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
              containerRecreateStates:
                description: The progress of each container.
                items:
                  properties:
                    isKilled:
                      description: Whether the container has been stopped.
                      type: boolean
                    message:
                      description: What the container waits for, or why it failed.
                      type: string
                    name:
                      description: The container's name.
                      type: string
                    phase:
                      description: Pending, Recreating, Succeeded or Failed.
                      type: string
                    targetContainerID:
                      description: The one container that this request stops. It is recorded first, so that its replacement is safe.
                      type: string
                  type: object
                type: array
              message:
                description: What holds the request up, or why it was given up.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: Pending, Recreating or Completed. The outcome is in message and containerRecreateStates.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: PHASE
      type: string
    - jsonPath: .spec.podName
      name: POD
      type: string
    - jsonPath: .metadata.labels.crr\.apps\.kruise\.io/node-name
      name: NODE
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.message
      name: MESSAGE
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Restarts some containers of a running pod, and keeps the pod.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which containers to restart, and how. It cannot be changed.
            properties:
              activeDeadlineSeconds:
                description: The request is given up this long after its creation. At least 3.
                format: int64
                type: integer
              containers:
                description: The containers to restart, in the order in which they are stopped.
                items:
                  properties:
                    name:
                      description: A container of the pod, or an init container with restartPolicy Always.
                      type: string
                    ports:
                      description: The container's ports, copied from the pod for an httpGet hook. Leave it out.
                      items:
                        properties:
                          containerPort:
                            description: The port on the pod's IP.
                            format: int32
                            type: integer
                          hostIP:
                            description: The node's address that hostPort is bound to.
                            type: string
                          hostPort:
                            description: The port on the node.
                            format: int32
                            type: integer
                          name:
                            description: What a hook may call the port.
                            type: string
                          protocol:
                            description: TCP, UDP or SCTP.
                            type: string
                        required:
                        - containerPort
                        type: object
                      type: array
                    preStop:
                      description: The container's preStop hook, copied from the pod. Leave it out.
                      properties:
                        exec:
                          description: Runs a command in the container.
                          properties:
                            command:
                              description: The program and its arguments.
                              items:
                                type: string
                              type: array
                          type: object
                        httpGet:
                          description: Sends an HTTP request.
                          properties:
                            host:
                              description: Defaults to the pod's IP.
                              type: string
                            httpHeaders:
                              description: Further headers.
                              items:
                                properties:
                                  name:
                                    description: The header's name.
                                    type: string
                                  value:
                                    description: Its value.
                                    type: string
                                required:
                                - name
                                - value
                                type: object
                              type: array
                            path:
                              description: The path and query.
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                            scheme:
                              description: HTTP or HTTPS.
                              type: string
                          required:
                          - port
                          type: object
                        tcpSocket:
                          description: Kubernetes accepts this kind of hook, but it always fails.
                          properties:
                            host:
                              description: Defaults to the pod's IP.
                              type: string
                            port:
                              description: A number, or the name of one of the container's ports.
                              x-kubernetes-int-or-string: true
                          required:
                          - port
                          type: object
                      type: object
                    statusContext:
                      description: The container as it was when the request was made. Leave it out.
                      properties:
                        containerID:
                          description: Its ID in the container runtime.
                          type: string
                        restartCount:
                          description: How often it had restarted.
                          format: int32
                          type: integer
                      required:
                      - containerID
                      - restartCount
                      type: object
                  required:
                  - name
                  type: object
                type: array
              podName:
                description: A pod in the request's namespace.
                type: string
              strategy:
                description: How the containers are restarted.
                properties:
                  failurePolicy:
                    description: Fail (the default) gives up when a container cannot be stopped. Ignore goes on with the next.
                    type: string
                  forceRecreate:
                    description: Also stops a container that has restarted by itself since the request was made.
                    type: boolean
                  minStartedSeconds:
                    description: How long a new container must have run before it counts as a success.
                    format: int32
                    type: integer
                  orderedRecreate:
                    description: Waits for each container to be ready again before it stops the next.
                    type: boolean
                  terminationGracePeriodSeconds:
                    description: How long the preStop hook and the container together may take to end. Defaults to the pod's.
                    format: int64
                    type: integer
                  unreadyGracePeriodSeconds:
                    description: How long the pod is out of its Services before the first stop. Defaults to 1, or to 0 for a pod that has neither the KruisePodReady nor the InPlaceUpdateReady readiness gate, and so stays in them.
                    format: int64
                    type: integer
                type: object
              ttlSecondsAfterFinished:
                description: The request is deleted this long after it has completed.
                format: int32
                type: integer
            required:
            - podName
            - containers
            type: object
          status:
            default:
              observedGeneration: 0
            description: How far the request has come.
            properties:
              completionTime:
                description: When the request completed.
                format: date-time
                type: string
              conditions:
                description: Ready, Stalled, and PreRecreateGrace from the start of the unready grace period.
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
                      description: The generation of the spec that this condition describes.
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
              containerRecreateStates:
                description: The progress of each container.
                items:
                  properties:
                    isKilled:
                      description: Whether the container has been stopped.
                      type: boolean
                    message:
                      description: What the container waits for, or why it failed.
                      type: string
                    name:
                      description: The container's name.
                      type: string
                    phase:
                      description: Pending, Recreating, Succeeded or Failed.
                      type: string
                    targetContainerID:
                      description: The one container that this request stops. It is recorded first, so that its replacement is safe.
                      type: string
                  type: object
                type: array
              containerStatusSnapshot:
                description: The replacements that run, as the kubelet reports them.
                items:
                  description: A container that has replaced the one in the request, as the kubelet reports it.
                  properties:
                    containerID:
                      description: Its ID in the container runtime.
                      type: string
                    name:
                      description: The container's name.
                      type: string
                    ready:
                      description: Whether it passes its readiness probe.
                      type: boolean
                    restartCount:
                      description: How often it has restarted.
                      format: int32
                      type: integer
                  type: object
                type: array
              message:
                description: What holds the request up, or why it was given up.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: Pending, Recreating or Completed. The outcome is in message and containerRecreateStates.
                type: string
            type: object
        type: object
    served: false
    storage: false
    subresources:
      status: {}
