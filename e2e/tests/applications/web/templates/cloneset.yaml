apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: 2
  progressDeadlineSeconds: {{ .Values.deadline }}
  updateStrategy: {type: InPlaceIfPossible, maxUnavailable: 1}
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      nodeSelector: {kubernetes.io/hostname: real-0}
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: localhost:5000/app:{{ .Values.tag }}
