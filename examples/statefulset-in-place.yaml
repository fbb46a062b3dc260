# Pods 0, 2 and 3. A new image reaches the two highest in place, and pod 0 once the partition is lowered.
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata:
  name: queue
spec:
  replicas: 3
  reserveOrdinals: [1]
  serviceName: queue
  updateStrategy:
    rollingUpdate:
      podUpdatePolicy: InPlaceIfPossible
      partition: 1
  selector:
    matchLabels:
      app: queue
  template:
    metadata:
      labels:
        app: queue
    spec:
      containers:
        - name: nats
          image: nats:2.10
