# The proxy starts first, and is updated first. Changing the annotation restarts it, and only it.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 1
  selector:
    matchLabels: {app: web}
  updateStrategy:
    type: InPlaceIfPossible
  template:
    metadata:
      labels: {app: web}
      annotations:
        proxy-config: v1
    spec:
      nodeSelector: {kubernetes.io/hostname: real-0}
      containers:
        - name: main
          image: localhost:5000/app:1
        - name: proxy
          image: localhost:5000/app:1
          env:
            - {name: KRUISE_CONTAINER_PRIORITY, value: "10"}
            - name: CONFIG
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['proxy-config']"}
          readinessProbe:
            httpGet: {port: 80}
            initialDelaySeconds: 2
            periodSeconds: 1
