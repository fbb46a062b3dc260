# Argo CD's health checks for Refit's kinds. Merge them into its configuration; see docs/gitops.md.
#
#   kubectl -n argocd patch configmap argocd-cm --patch-file contrib/argocd/health-checks.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.apps.kruise.io_CloneSet: &script |
    -- Argo CD runs this without Lua's string and math libraries.
    local status = obj.status or {}

    local function health(state, message)
      return {status = state, message = message or ""}
    end

    local function condition(wanted)
      for _, entry in ipairs(status.conditions or {}) do
        if entry.type == wanted then return entry end
      end
    end

    local function explanation(entry)
      if entry.message == nil or entry.message == "" then return entry.reason end
      return entry.message
    end

    -- Refit makes these itself. The job or marker that asked for a pull or a probe reports on it.
    if obj.kind == "NodeImage" or obj.kind == "NodePodProbe" then
      return health("Healthy")
    end

    -- A policy has no status. The workloads that it selects report on their rollouts.
    if obj.kind == "RolloutPolicy" or obj.kind == "ClusterRolloutPolicy" then
      return health("Healthy")
    end

    local unseen = health("Progressing", "Refit has not seen this spec yet")
    if status.observedGeneration ~= nil and status.observedGeneration < obj.metadata.generation then
      return unseen
    end

    local stalled = condition("Stalled")
    if stalled ~= nil and stalled.status == "True" then
      return health("Degraded", explanation(stalled))
    end

    local ready = condition("Ready")
    if ready ~= nil then
      local waitsForAPerson = {
        Approval = true, Paused = true, JobPaused = true, PausedByFailure = true,
        OnDelete = true, NotUpdate = true, NotUpgradable = true,
      }
      if waitsForAPerson[ready.reason or ""] then return health("Suspended", explanation(ready)) end
      return health(ready.status == "True" and "Healthy" or "Progressing", explanation(ready))
    end

    -- A budget that protects nothing, for example because it has no pods yet, must not hold up a sync.
    local protecting = condition("Protecting")
    if protecting ~= nil then
      return health("Healthy", explanation(protecting))
    end

    if obj.kind == "ResourceDistribution" and status.observedGeneration ~= nil then
      local succeeded, desired = status.succeeded or 0, status.desired or 0
      local message = succeeded .. " of " .. desired .. " namespaces have a current copy"
      if (status.failed or 0) > 0 then return health("Degraded", message) end
      return health(succeeded < desired and "Progressing" or "Healthy", message)
    end

    -- A job that ended under OpenKruise, or under an earlier Refit, keeps a status without Ready.
    if status.completionTime ~= nil then
      local hasFailed = (status.failed or 0) > 0 or #(status.failedImageStatuses or {}) > 0
      if obj.kind == "ContainerRecreateRequest" then
        hasFailed = (status.message or "") ~= ""
        for _, container in ipairs(status.containerRecreateStates or {}) do
          hasFailed = hasFailed or container.phase ~= "Succeeded"
        end
      end
      return health(hasFailed and "Degraded" or "Healthy", status.message)
    end

    return unseen
  resource.customizations.health.apps.kruise.io_AdvancedCronJob: *script
  resource.customizations.health.apps.kruise.io_BroadcastJob: *script
  resource.customizations.health.apps.kruise.io_ContainerRecreateRequest: *script
  resource.customizations.health.apps.kruise.io_DaemonSet: *script
  resource.customizations.health.apps.kruise.io_EphemeralJob: *script
  resource.customizations.health.apps.kruise.io_ImageListPullJob: *script
  resource.customizations.health.apps.kruise.io_ImagePullJob: *script
  resource.customizations.health.apps.kruise.io_NodeImage: *script
  resource.customizations.health.apps.kruise.io_NodePodProbe: *script
  resource.customizations.health.apps.kruise.io_PersistentPodState: *script
  resource.customizations.health.apps.kruise.io_PodProbeMarker: *script
  resource.customizations.health.apps.kruise.io_ResourceDistribution: *script
  resource.customizations.health.apps.kruise.io_SidecarSet: *script
  resource.customizations.health.apps.kruise.io_StatefulSet: *script
  resource.customizations.health.apps.kruise.io_UnitedDeployment: *script
  resource.customizations.health.apps.kruise.io_WorkloadSpread: *script
  resource.customizations.health.policy.kruise.io_PodUnavailableBudget: *script
  resource.customizations.health.refit.dev_ClusterRolloutPolicy: *script
  resource.customizations.health.refit.dev_RolloutPolicy: *script
  resource.customizations.health.refit.dev_VolumeResize: *script
