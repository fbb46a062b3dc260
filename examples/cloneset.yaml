# Five pods that take a new image in place, two at a time.
apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: web
spec:
  replicas: 5
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: nginx
          image: nginx:1.26
          ports:
            - containerPort: 80
  updateStrategy:
    type: InPlaceIfPossible
    maxUnavailable: 2
    inPlaceUpdateStrategy:
      # A pod leaves its Services this long before its container restarts.
      gracePeriodSeconds: 1
