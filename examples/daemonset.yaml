# A log collector on every Linux node. A new image is rolled out in place, to a tenth of the nodes at a time.
apiVersion: apps.kruise.io/v1beta1
kind: DaemonSet
metadata:
  name: logs
spec:
  selector:
    matchLabels:
      app: logs
  template:
    metadata:
      labels:
        app: logs
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: collector
          image: fluent/fluent-bit:3.1
  updateStrategy:
    rollingUpdate:
      rollingUpdateType: InPlaceIfPossible
      maxUnavailable: 10%
