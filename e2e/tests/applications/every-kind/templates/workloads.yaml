apiVersion: apps.kruise.io/v1alpha1
kind: CloneSet
metadata: {name: web}
spec: {replicas: 1, {{ include "pods" "web" }}}
---
apiVersion: apps.kruise.io/v1beta1
kind: StatefulSet
metadata: {name: db}
spec: {
  replicas: 1, {{ include "pods" "db" }},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  }
---
apiVersion: apps.kruise.io/v1alpha1
kind: DaemonSet
metadata: {name: agent}
spec: { {{- include "pods" "agent" -}} }
---
apiVersion: apps.kruise.io/v1alpha1
kind: UnitedDeployment
metadata: {name: zones}
spec:
  replicas: 1
  selector:
    matchLabels: {app: zones}
  template:
    cloneSetTemplate:
      metadata:
        labels: {app: zones}
      spec: { {{- include "pods" "zones" -}} }
  topology:
    subsets: [{name: a}]
