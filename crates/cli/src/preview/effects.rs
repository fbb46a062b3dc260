//! What a rollout does to pods and PVCs, summed up from its actions.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

/// The sum of what a rollout does. The field names are those of `-o json`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Effects {
    pub(super) in_place: Vec<InPlace>,
    pub(super) recreated: Vec<Recreated>,
    /// How many new pods replace no other pod.
    pub(super) created: usize,
    /// The deleted pods that are not replaced.
    pub(super) deleted: Vec<String>,
    pub(super) claims_deleted: Vec<String>,
    pub(super) claims_grown: Vec<String>,
    pub(super) waves: Vec<Wave>,
    /// There are further waves, which would have taken too long to run one by one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_more_waves: bool,
}

/// The pods that are updated in place with the same restarts.
#[derive(Debug, Serialize)]
pub(super) struct InPlace {
    /// The containers that restart.
    pub(super) restarts: Vec<String>,
    pub(super) pods: Vec<String>,
}

/// The pods that are recreated for the same cause.
#[derive(Debug, Serialize)]
pub(super) struct Recreated {
    pub(super) because: String,
    pub(super) pods: Vec<String>,
}

/// What happens before the rollout has to wait for pods to become available.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wave {
    /// The policy's stage that the wave belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stage: Option<u32>,
    pub(super) in_place: Vec<String>,
    pub(super) deleted: Vec<String>,
    pub(super) created: usize,
}

impl Effects {
    /// Whether the rollout touches no pod and no PVC.
    pub(crate) fn is_empty(&self) -> bool {
        !self.disrupts() && self.created == 0 && self.claims_grown.is_empty()
    }

    /// Whether the rollout updates or deletes anything that exists.
    pub(super) fn disrupts(&self) -> bool {
        self.in_place.len() + self.recreated.len() + self.deleted.len() + self.claims_deleted.len() > 0
    }
}

/// Collects a rollout's steps. A pod's `identity` is what its replacement would have in common with it: a
/// StatefulSet pod's name, a DaemonSet pod's node, or nothing.
#[derive(Default)]
pub(super) struct EffectsRecorder {
    pub(super) effects: Effects,
    wave: Wave,
    restarts: BTreeMap<String, Vec<String>>,
    causes: HashMap<String, String>,
    /// The name and the identity of each real pod that has been deleted.
    deleted: Vec<(String, String)>,
    /// How many new pods have each identity.
    created_by_identity: HashMap<String, usize>,
    new_pods: HashSet<String>,
}

impl EffectsRecorder {
    pub(super) fn updated(&mut self, pod: &str, restarts: Vec<String>) {
        self.wave.in_place.push(pod.into());
        if !self.new_pods.contains(pod) {
            // A hot upgrade updates a pod twice, so the restarts add up.
            self.restarts.entry(pod.into()).or_default().extend(restarts);
        }
    }

    pub(super) fn explain(&mut self, pod: &str, because: &str) {
        self.causes.insert(pod.into(), because.into());
    }

    pub(super) fn created(&mut self, pod: &str, identity: String) {
        self.wave.created += 1;
        self.new_pods.insert(pod.into());
        *self.created_by_identity.entry(identity).or_default() += 1;
    }

    pub(super) fn deleted(&mut self, pod: &str, identity: String) {
        self.wave.deleted.push(pod.into());
        if self.new_pods.remove(pod) {
            self.created_by_identity.entry(identity).and_modify(|count| *count -= 1);
        } else {
            self.restarts.remove(pod);
            self.deleted.push((pod.into(), identity));
        }
    }

    pub(super) fn end_wave(&mut self, stage: Option<u32>) {
        let wave = std::mem::take(&mut self.wave);
        if wave != Wave::default() && !self.effects.has_more_waves {
            self.effects.waves.push(Wave { stage, ..wave });
        }
    }

    /// Pairs each deleted pod with a new pod of the same identity, and counts such a pair as one recreation.
    /// `default_cause` is reported for a recreation that the planner did not explain.
    pub(super) fn finish(mut self, default_cause: &str) -> Effects {
        let (mut recreated, mut in_place) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        // Where pods are interchangeable, those that the rollout meant to recreate are paired first.
        self.deleted.sort_by_key(|(pod, _)| !self.causes.contains_key(pod));
        for (pod, identity) in self.deleted {
            match self.created_by_identity.get_mut(&identity).filter(|count| **count > 0) {
                Some(count) => {
                    *count -= 1;
                    let because = self.causes.remove(&pod).unwrap_or_else(|| default_cause.into());
                    recreated.entry(because).or_default().push(pod);
                }
                None => self.effects.deleted.push(pod),
            }
        }
        self.restarts.into_iter().for_each(|(pod, restarts)| in_place.entry(restarts).or_default().push(pod));
        Effects {
            in_place: in_place.into_iter().map(|(restarts, pods)| InPlace { restarts, pods }).collect(),
            recreated: recreated.into_iter().map(|(because, pods)| Recreated { because, pods }).collect(),
            created: self.created_by_identity.values().sum(),
            ..self.effects
        }
    }
}
