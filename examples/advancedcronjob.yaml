# Runs a pod on every Linux node at 03:30 Berlin time, two nodes at a time. A night's run waits for the one before it.
apiVersion: apps.kruise.io/v1beta1
kind: AdvancedCronJob
metadata:
  name: nightly-check
spec:
  schedule: "30 3 * * *"
  timeZone: Europe/Berlin
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  template:
    broadcastJobTemplate:
      spec:
        parallelism: 2
        completionPolicy:
          type: Always
          activeDeadlineSeconds: 1800
        template:
          spec:
            restartPolicy: Never
            nodeSelector:
              kubernetes.io/os: linux
            containers:
              - name: check
                image: localhost:5000/app:1
                command: [df, -h]
---
# Runs one Job every quarter of an hour on weekdays, and keeps the last five that succeeded.
apiVersion: apps.kruise.io/v1beta1
kind: AdvancedCronJob
metadata:
  name: report
spec:
  schedule: "*/15 * * * mon-fri"
  successfulJobsHistoryLimit: 5
  template:
    jobTemplate:
      metadata:
        labels:
          app: report
      spec:
        template:
          spec:
            restartPolicy: OnFailure
            containers:
              - name: report
                image: localhost:5000/app:1
                command: [date]
