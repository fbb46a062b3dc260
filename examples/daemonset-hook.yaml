# Each pod waits in PreparingDelete until its node has been drained. Then let it go with:
#   kubectl label pod POD example.com/drain-first-
apiVersion: apps.kruise.io/v1beta1
kind: DaemonSet
metadata:
  name: proxy
spec:
  selector:
    matchLabels:
      app: proxy
  template:
    metadata:
      labels:
        app: proxy
        example.com/drain-first: "true"
    spec:
      containers:
        - name: proxy
          image: nginx:1.26
  lifecycle:
    preDelete:
      labelsHandler:
        example.com/drain-first: "true"
