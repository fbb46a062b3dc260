# Needs the feature gate EphemeralJobController. Lists the processes of each pod labelled app=web, two pods at a time.
apiVersion: apps.kruise.io/v1alpha1
kind: EphemeralJob
metadata:
  name: list-processes
spec:
  selector:
    matchLabels: {app: web}
  parallelism: 2
  activeDeadlineSeconds: 600
  template:
    ephemeralContainers:
      - name: list-processes
        image: localhost:5000/app:1
        command: [ps]
        targetContainerName: app
