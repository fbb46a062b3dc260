# A template that touches most defaults. template-defaulted.json is what Kubernetes 1.34 makes of it.
metadata:
  labels: {app: web, empty: ""}
  annotations: {}
spec:
  serviceAccountName: web
  hostNetwork: false
  automountServiceAccountToken: false
  nodeSelector: {}
  tolerations: [{key: gpu, operator: Exists, value: "", tolerationSeconds: 0, effect: NoExecute}]
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: zone, labelSelector: {}}]
  initContainers:
    - {name: init, image: "localhost:5000/init"}
  containers:
    - name: app
      image: web:1
      args: ["", "-v"]
      tty: false
      ports: [{containerPort: 80, hostPort: 0}]
      securityContext: {runAsUser: 0, privileged: false}
      resources: {requests: {cpu: 0.5, memory: 1024Mi}, limits: {cpu: 1, memory: 1.5Gi}}
      env:
        - {name: EMPTY, value: ""}
        - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
      readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: a, value: ""}]}, initialDelaySeconds: 0, periodSeconds: 0}
      livenessProbe: {grpc: {port: 81}}
      lifecycle: {preStop: {httpGet: {port: 80}}}
      volumeMounts: [{name: bare, mountPath: /a, readOnly: false, subPath: ""}]
    - {name: pinned, image: "web@sha256:0000000000000000000000000000000000000000000000000000000000000000", env: []}
  volumes:
    - {name: bare}
    - {name: memory, emptyDir: {medium: Memory, sizeLimit: 0.5Gi}}
    - {name: host, hostPath: {path: /var/log}}
    - {name: secret, secret: {secretName: web}}
    - {name: config, configMap: {name: web, defaultMode: 0}}
    - {name: claim, persistentVolumeClaim: {claimName: web, readOnly: false}}
    - {name: csi, csi: {driver: example.com, readOnly: false}}
    - {name: rbd, rbd: {monitors: [a], image: web}}
    - {name: azure, azureDisk: {diskName: a, diskURI: "https://example.com/a"}}
    - {name: own, downwardAPI: {items: [{path: a, fieldRef: {fieldPath: metadata.name}}]}}
    - name: projected
      projected:
        sources:
          - serviceAccountToken: {path: token}
          - downwardAPI: {items: [{path: a, resourceFieldRef: {containerName: app, resource: limits.cpu}}]}
    - name: scratch
      ephemeral:
        volumeClaimTemplate:
          spec: {accessModes: [ReadWriteOnce], storageClassName: "", resources: {requests: {storage: 1000M}}}
