# Sends the recreated pods of the StatefulSet db, such as the one in volume-resize-statefulset.yaml, back to their
# zone, and to their node if that has room.
apiVersion: apps.kruise.io/v1alpha1
kind: PersistentPodState
metadata:
  name: db
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}
  requiredPersistentTopology:
    nodeTopologyKeys: [topology.kubernetes.io/zone]
  preferredPersistentTopology:
    - weight: 100
      preference:
        nodeTopologyKeys: [kubernetes.io/hostname]
