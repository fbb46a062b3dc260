# The Service cannot be deleted while it has the label. The Deployment can, once it is scaled to 0.
apiVersion: v1
kind: Service
metadata:
  name: shop
  labels:
    policy.kruise.io/delete-protection: Always
spec:
  selector: {app: shop}
  ports:
    - port: 80
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  labels:
    policy.kruise.io/delete-protection: Cascading
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: app
          image: nginx:1.27
