# A pod is ready once its page is served, and has the label role=main while /tmp/main exists in it.
# Try: kubectl exec POD -- touch /tmp/main, and then kubectl get pods -L role
apiVersion: apps.kruise.io/v1alpha1
kind: PodProbeMarker
metadata:
  name: store
spec:
  selector:
    matchLabels: {app: store}
  probes:
    - name: serving
      containerName: app
      probe:
        httpGet: {port: web, path: /index.html}
        periodSeconds: 2
      podConditionType: example.com/serving
    - name: main
      containerName: app
      probe:
        exec: {command: [test, -e, /tmp/main]}
        periodSeconds: 2
        timeoutSeconds: 10
      markerPolicy:
        - state: Succeeded
          labels: {role: main}
          annotations: {controller.kubernetes.io/pod-deletion-cost: "10"}
        - state: Failed
          labels: {role: spare}
---
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: store
spec:
  replicas: 2
  selector:
    matchLabels: {app: store}
  template:
    metadata:
      labels: {app: store}
    spec:
      nodeSelector: {kubernetes.io/hostname: real-0}
      readinessGates:
        - conditionType: example.com/serving
      containers:
        - name: app
          image: localhost:5000/app:1
          ports:
            - {name: web, containerPort: 80}
