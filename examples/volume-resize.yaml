# Grows the claims of examples/volume-resize-statefulset.yaml from 10Gi to 20Gi.
apiVersion: refit.dev/v1alpha1
kind: VolumeResize
metadata:
  name: db
spec:
  statefulSetName: db
  claims:
    - name: data
      size: 20Gi
