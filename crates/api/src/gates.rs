//! Feature gates: OpenKruise's, and one for each controller.

use std::fmt;

/// How mature a gate is, which decides whether `AllAlpha` or `AllBeta` sets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Alpha,
    Beta,
}

macro_rules! gates {
    ($($name:ident: $stage:ident, $default:literal;)*) => {
        /// A feature gate. Each variant is spelled as on the command line.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Gate { $($name),* }

        const TABLE: &[(Gate, &str, Stage, bool)] = &[$((Gate::$name, stringify!($name), Stage::$stage, $default)),*];
    };
}

gates! {
    PodWebhook: Beta, true;
    KruiseDaemon: Beta, true;
    DaemonWatchingPod: Beta, true;
    WorkloadSpread: Beta, true;
    PodUnavailableBudgetDeleteGate: Beta, true;
    InPlaceUpdateEnvFromMetadata: Beta, true;
    StatefulSetAutoDeletePVC: Beta, true;
    PodProbeMarkerGate: Beta, true;
    PodIndexLabel: Beta, true;
    ResourcesDeletionProtection: Beta, true;
    ResourceDistributionGate: Beta, false;
    DeletionProtectionForCRDCascadingGate: Alpha, false;
    PodUnavailableBudgetUpdateGate: Beta, true;
    CloneSetShortHash: Alpha, false;
    CloneSetPartitionRollback: Alpha, false;
    CloneSetEventHandlerOptimization: Alpha, false;
    RecreatePodWhenChangeVCTInCloneSetGate: Alpha, false;
    ForceDeleteTimeoutExpectationGate: Alpha, false;
    PreparingUpdateAsUpdate: Alpha, false;
    KruisePodReadinessGate: Alpha, false;
    ImagePullJobGate: Alpha, false;
    PreDownloadImageForInPlaceUpdate: Alpha, false;
    PreDownloadImageForDaemonSetUpdate: Alpha, false;
    TemplateNoDefaults: Alpha, false;
    DefaultHostNetworkHostPortsInPodTemplates: Alpha, false;
    SidecarSetPatchPodMetadataDefaultsAllowed: Alpha, false;
    SidecarTerminator: Alpha, false;
    EnableSortSidecarContainerByName: Alpha, false;
    EnhancedLivenessProbe: Alpha, false;
    EnablePodProbeMarkerOnServerless: Alpha, false;
    StatefulSetStartOrdinal: Alpha, false;
    StatefulSetAutoResizePVCGate: Alpha, false;
    InPlaceWorkloadVerticalScaling: Alpha, false;
    InPlacePodVerticalScaling: Alpha, false;
    DaemonSetPruneIneligibleNodes: Alpha, false;
    EnableExternalCerts: Alpha, false;

    CloneSetController: Beta, true;
    StatefulSetController: Beta, true;
    DaemonSetController: Beta, true;
    SidecarSetController: Beta, true;
    WorkloadSpreadController: Beta, true;
    PodUnavailableBudgetController: Beta, true;
    UnitedDeploymentController: Beta, true;
    PersistentPodStateController: Beta, true;
    BroadcastJobController: Beta, true;
    AdvancedCronJobController: Beta, true;
    EphemeralJobController: Alpha, false;
    VolumeResize: Beta, true;
    RestartOnSecretChange: Alpha, false;
    StagedRollouts: Beta, true;
}

const _: () = assert!(TABLE.len() <= u64::BITS as usize);

/// While the first gate is in the given state, it forces the others into that state. Applied in order.
const OVERRIDES: &[(Gate, bool, &[Gate])] = {
    use Gate::*;
    &[
        (
            PodWebhook,
            false,
            &[
                KruisePodReadinessGate,
                PodUnavailableBudgetDeleteGate,
                PodUnavailableBudgetUpdateGate,
                WorkloadSpread,
                SidecarSetPatchPodMetadataDefaultsAllowed,
                EnhancedLivenessProbe,
                EnablePodProbeMarkerOnServerless,
            ],
        ),
        (
            KruiseDaemon,
            false,
            &[
                PreDownloadImageForInPlaceUpdate,
                PreDownloadImageForDaemonSetUpdate,
                DaemonWatchingPod,
                InPlaceUpdateEnvFromMetadata,
                PodProbeMarkerGate,
                SidecarTerminator,
                ImagePullJobGate,
                EnhancedLivenessProbe,
            ],
        ),
        (PreDownloadImageForInPlaceUpdate, true, &[ImagePullJobGate]),
        (PreDownloadImageForDaemonSetUpdate, true, &[ImagePullJobGate]),
        (ResourcesDeletionProtection, false, &[DeletionProtectionForCRDCascadingGate]),
    ]
};

impl Gate {
    /// Returns every gate.
    pub fn all() -> impl Iterator<Item = Self> {
        TABLE.iter().map(|row| row.0)
    }

    /// Returns the gate's name as the command line spells it.
    pub fn name(self) -> &'static str {
        TABLE[self as usize].1
    }

    /// Returns how mature the gate is.
    pub fn stage(self) -> Stage {
        TABLE[self as usize].2
    }

    /// Returns whether the gate is on when no flag mentions it.
    pub fn is_on_by_default(self) -> bool {
        TABLE[self as usize].3
    }

    fn bit(self) -> u64 {
        1 << self as u32
    }
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Alpha => "alpha",
            Self::Beta => "beta",
        })
    }
}

/// The state of every gate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Gates {
    on: u64,
    overridden: u64,
}

/// A gate that another gate forced into its own state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateOverride {
    pub gate: Gate,
    pub on: bool,
    pub because: Gate,
}

/// Says why a `--feature-gates` value is not valid.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GateError {
    #[error("unknown feature gate {0:?} (names are case-sensitive)")]
    Unknown(String),
    #[error("feature gate setting {0:?} must be Name=true or Name=false")]
    Malformed(String),
}

impl Gates {
    /// Reads the values of all `--feature-gates` flags. Of two settings for one name, the later wins.
    pub fn parse(specs: &[String]) -> Result<Self, GateError> {
        let mut gates = Self::default();
        let mut named = Vec::new();
        for setting in specs.iter().flat_map(|spec| spec.split(',')).filter(|text| !text.trim().is_empty()) {
            match parse_setting(setting)? {
                ("AllAlpha", on) => gates = gates.with_stage(Stage::Alpha, on),
                ("AllBeta", on) => gates = gates.with_stage(Stage::Beta, on),
                (name, on) => {
                    let gate = Gate::all().find(|gate| gate.name() == name);
                    named.push((gate.ok_or_else(|| GateError::Unknown(name.into()))?, on));
                }
            }
        }
        Ok(named.into_iter().fold(gates, |gates, (gate, on)| gates.with(gate, on)).with_overrides())
    }

    /// Returns whether the gate is on.
    pub fn is_on(&self, gate: Gate) -> bool {
        self.on & gate.bit() != 0
    }

    /// Sets one gate and nothing else.
    #[must_use]
    pub fn with(self, gate: Gate, on: bool) -> Self {
        Self { on: if on { self.on | gate.bit() } else { self.on & !gate.bit() }, ..self }
    }

    /// Every gate, and whether it is on.
    pub fn iter(&self) -> impl Iterator<Item = (Gate, bool)> {
        Gate::all().map(|gate| (gate, self.is_on(gate)))
    }

    /// The gates that [`Gates::parse`] changed because of another gate.
    pub fn overrides(&self) -> impl Iterator<Item = GateOverride> {
        self.iter().filter(|(gate, _)| self.overridden & gate.bit() != 0).filter_map(|(gate, on)| {
            let mut rules =
                OVERRIDES.iter().filter(|(cause, when, _)| *when == on && self.is_on(*cause) == on);
            rules.find(|rule| rule.2.contains(&gate)).map(|rule| GateOverride { gate, on, because: rule.0 })
        })
    }

    fn with_stage(self, stage: Stage, on: bool) -> Self {
        Gate::all().filter(|gate| gate.stage() == stage).fold(self, |gates, gate| gates.with(gate, on))
    }

    fn with_overrides(self) -> Self {
        let mut gates = self;
        for &(cause, on, forced) in OVERRIDES {
            if gates.is_on(cause) == on {
                gates = forced.iter().fold(gates, |gates, gate| gates.with(*gate, on));
            }
        }
        Self { overridden: gates.on ^ self.on, ..gates }
    }
}

fn parse_setting(setting: &str) -> Result<(&str, bool), GateError> {
    match setting.split_once('=').map(|(name, value)| (name.trim(), value.trim())) {
        Some((name, "true" | "True" | "TRUE" | "t" | "T" | "1")) => Ok((name, true)),
        Some((name, "false" | "False" | "FALSE" | "f" | "F" | "0")) => Ok((name, false)),
        _ => Err(GateError::Malformed(setting.into())),
    }
}

impl Default for Gates {
    fn default() -> Self {
        Self { on: Gate::all().filter(|gate| gate.is_on_by_default()).map(Gate::bit).sum(), overridden: 0 }
    }
}

/// Lists the gates that are on.
impl fmt::Debug for Gates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(Gate::all().filter(|gate| self.is_on(*gate))).finish()
    }
}

impl fmt::Display for GateOverride {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.on { "on" } else { "off" };
        write!(f, "{} is {state} because {} is {state}", self.gate, self.because)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(specs: &[&str]) -> Result<Gates, GateError> {
        Gates::parse(&specs.iter().map(|spec| spec.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn repeated_flags_merge_and_the_later_wins() {
        let gates = parse(&["CloneSetShortHash=true, PodIndexLabel=false", "", "PodIndexLabel=true"]);
        assert_eq!(gates, Ok(Gates::default().with(Gate::CloneSetShortHash, true)));
    }

    #[test]
    fn a_stage_sets_only_gates_that_are_not_named() {
        let gates = parse(&["EnableExternalCerts=false,AllAlpha=true"]).unwrap();
        assert!(gates.is_on(Gate::CloneSetShortHash));
        assert!(!gates.is_on(Gate::EnableExternalCerts) && !gates.is_on(Gate::ResourceDistributionGate));
    }

    #[test]
    fn overrides_apply_in_order_and_are_reported() {
        let pulling = parse(&["PreDownloadImageForDaemonSetUpdate=true"]).unwrap();
        let reported: Vec<_> = pulling.overrides().map(|forced| forced.to_string()).collect();
        assert_eq!(reported, ["ImagePullJobGate is on because PreDownloadImageForDaemonSetUpdate is on"]);

        let no_daemon = parse(&["PreDownloadImageForDaemonSetUpdate=true,KruiseDaemon=false"]).unwrap();
        assert!(!no_daemon.is_on(Gate::ImagePullJobGate) && !no_daemon.is_on(Gate::DaemonWatchingPod));
    }

    #[test]
    fn unknown_names_and_values_are_refused() {
        assert_eq!(parse(&["podwebhook=true"]), Err(GateError::Unknown("podwebhook".into())));
        assert_eq!(parse(&["PodWebhook=yes"]), Err(GateError::Malformed("PodWebhook=yes".into())));
        assert_eq!(parse(&["PodWebhook"]), Err(GateError::Malformed("PodWebhook".into())));
    }
}
