# Every rollout in this namespace tries one pod, then half of them, and then all. A revision that fails is rolled back.
# The times are short, so that the example is quick to try; the defaults are 60 and 600 seconds.
apiVersion: refit.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: careful
spec:
  selector: {}
  stages:
    - pods: 1
    - pods: 50%
  bakeSeconds: 5
  readySeconds: 20
