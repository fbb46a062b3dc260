# Pods labelled logs=shipped get an agent that sees their volumes. A new image in the set restarts only the agent.
# The set comes first, so that it covers the Deployment's very first pod.
apiVersion: apps.kruise.io/v1beta1
kind: SidecarSet
metadata:
  name: log-agent
spec:
  selector:
    matchLabels: {logs: shipped}
  containers:
    - name: agent
      image: busybox:1.36
      command: [sh, -c, "trap exit TERM; tail -F /var/log/nginx/access.log & wait"]
      shareVolumePolicy: {type: enabled}
  updateStrategy:
    maxUnavailable: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, logs: shipped}
    spec:
      containers:
        - name: app
          image: nginx:1.27
          volumeMounts:
            - {name: logs, mountPath: /var/log/nginx}
      volumes:
        - {name: logs, emptyDir: {}}
