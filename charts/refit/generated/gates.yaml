# Written by hack/generate; do not edit.
gates:
  AdvancedCronJobController:
    default: true
    stage: beta
  BroadcastJobController:
    default: true
    stage: beta
  CloneSetController:
    default: true
    stage: beta
  CloneSetEventHandlerOptimization:
    default: false
    stage: alpha
  CloneSetPartitionRollback:
    default: false
    stage: alpha
  CloneSetShortHash:
    default: false
    stage: alpha
  DaemonSetController:
    default: true
    stage: beta
  DaemonSetPruneIneligibleNodes:
    default: false
    stage: alpha
  DaemonWatchingPod:
    default: true
    stage: beta
  DefaultHostNetworkHostPortsInPodTemplates:
    default: false
    stage: alpha
  DeletionProtectionForCRDCascadingGate:
    default: false
    stage: alpha
  EnableExternalCerts:
    default: false
    stage: alpha
  EnablePodProbeMarkerOnServerless:
    default: false
    stage: alpha
  EnableSortSidecarContainerByName:
    default: false
    stage: alpha
  EnhancedLivenessProbe:
    default: false
    stage: alpha
  EphemeralJobController:
    default: false
    stage: alpha
  ForceDeleteTimeoutExpectationGate:
    default: false
    stage: alpha
  ImagePullJobGate:
    default: false
    stage: alpha
  InPlacePodVerticalScaling:
    default: false
    stage: alpha
  InPlaceUpdateEnvFromMetadata:
    default: true
    stage: beta
  InPlaceWorkloadVerticalScaling:
    default: false
    stage: alpha
  KruiseDaemon:
    default: true
    stage: beta
  KruisePodReadinessGate:
    default: false
    stage: alpha
  PersistentPodStateController:
    default: true
    stage: beta
  PodIndexLabel:
    default: true
    stage: beta
  PodProbeMarkerGate:
    default: true
    stage: beta
  PodUnavailableBudgetController:
    default: true
    stage: beta
  PodUnavailableBudgetDeleteGate:
    default: true
    stage: beta
  PodUnavailableBudgetUpdateGate:
    default: true
    stage: beta
  PodWebhook:
    default: true
    stage: beta
  PreDownloadImageForDaemonSetUpdate:
    default: false
    stage: alpha
  PreDownloadImageForInPlaceUpdate:
    default: false
    stage: alpha
  PreparingUpdateAsUpdate:
    default: false
    stage: alpha
  RecreatePodWhenChangeVCTInCloneSetGate:
    default: false
    stage: alpha
  ResourceDistributionGate:
    default: false
    stage: beta
  ResourcesDeletionProtection:
    default: true
    stage: beta
  RestartOnSecretChange:
    default: false
    stage: alpha
  SidecarSetController:
    default: true
    stage: beta
  SidecarSetPatchPodMetadataDefaultsAllowed:
    default: false
    stage: alpha
  SidecarTerminator:
    default: false
    stage: alpha
  StagedRollouts:
    default: true
    stage: beta
  StatefulSetAutoDeletePVC:
    default: true
    stage: beta
  StatefulSetAutoResizePVCGate:
    default: false
    stage: alpha
  StatefulSetController:
    default: true
    stage: beta
  StatefulSetStartOrdinal:
    default: false
    stage: alpha
  TemplateNoDefaults:
    default: false
    stage: alpha
  UnitedDeploymentController:
    default: true
    stage: beta
  VolumeResize:
    default: true
    stage: beta
  WorkloadSpread:
    default: true
    stage: beta
  WorkloadSpreadController:
    default: true
    stage: beta
overrides:
- because: PodWebhook
  gate: WorkloadSpread
  state: false
- because: PodWebhook
  gate: PodUnavailableBudgetDeleteGate
  state: false
- because: PodWebhook
  gate: PodUnavailableBudgetUpdateGate
  state: false
- because: PodWebhook
  gate: KruisePodReadinessGate
  state: false
- because: PodWebhook
  gate: SidecarSetPatchPodMetadataDefaultsAllowed
  state: false
- because: PodWebhook
  gate: EnhancedLivenessProbe
  state: false
- because: PodWebhook
  gate: EnablePodProbeMarkerOnServerless
  state: false
- because: KruiseDaemon
  gate: DaemonWatchingPod
  state: false
- because: KruiseDaemon
  gate: InPlaceUpdateEnvFromMetadata
  state: false
- because: KruiseDaemon
  gate: PodProbeMarkerGate
  state: false
- because: KruiseDaemon
  gate: ImagePullJobGate
  state: false
- because: KruiseDaemon
  gate: PreDownloadImageForInPlaceUpdate
  state: false
- because: KruiseDaemon
  gate: PreDownloadImageForDaemonSetUpdate
  state: false
- because: KruiseDaemon
  gate: SidecarTerminator
  state: false
- because: KruiseDaemon
  gate: EnhancedLivenessProbe
  state: false
- because: ResourcesDeletionProtection
  gate: DeletionProtectionForCRDCascadingGate
  state: false
- because: PreDownloadImageForInPlaceUpdate
  gate: ImagePullJobGate
  state: true
- because: PreDownloadImageForDaemonSetUpdate
  gate: ImagePullJobGate
  state: true
