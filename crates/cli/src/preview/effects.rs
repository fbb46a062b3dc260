//! What a rollout does to pods and claims, summed up from its actions.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Effects {
    pub(super) in_place: Vec<InPlace>,
    pub(super) recreated: Vec<Recreated>,
    /// Pods that take no other's place.
    pub(super) created: usize,
    /// Pods that get no successor.
    pub(super) deleted: Vec<String>,
    pub(super) claims_deleted: Vec<String>,
    pub(super) claims_grown: Vec<String>,
    pub(super) waves: Vec<Wave>,
    /// There are further waves, which would have taken too long to play one by one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_more_waves: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct InPlace {
    /// The containers that restart.
    pub(super) restarts: Vec<String>,
    pub(super) pods: Vec<String>,
}

#[derive(Debug, Serialize)]
pub(super) struct Recreated {
    pub(super) because: String,
    pub(super) pods: Vec<String>,
}

/// What happens before the rollout has to wait for pods to become available.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wave {
    pub(super) in_place: Vec<String>,
    pub(super) deleted: Vec<String>,
    pub(super) created: usize,
}

impl Effects {
    pub(crate) fn is_empty(&self) -> bool {
        !self.disrupts() && self.created == 0 && self.claims_grown.is_empty()
    }

    pub(super) fn disrupts(&self) -> bool {
        self.in_place.len() + self.recreated.len() + self.deleted.len() + self.claims_deleted.len() > 0
    }
}

/// Collects a rollout's steps. A pod's `place` is what its successor would have in common with it.
#[derive(Default)]
pub(super) struct Ledger {
    pub(super) effects: Effects,
    wave: Wave,
    restarts: BTreeMap<String, Vec<String>>,
    causes: HashMap<String, String>,
    /// Names and places.
    gone: Vec<(String, String)>,
    /// How many new pods there are at each place.
    arrivals: HashMap<String, usize>,
    made: HashSet<String>,
}

impl Ledger {
    pub(super) fn updated(&mut self, pod: &str, restarts: Vec<String>) {
        self.wave.in_place.push(pod.into());
        if !self.made.contains(pod) {
            // A hot upgrade comes to a pod twice.
            self.restarts.entry(pod.into()).or_default().extend(restarts);
        }
    }

    pub(super) fn explain(&mut self, pod: &str, because: &str) {
        self.causes.insert(pod.into(), because.into());
    }

    pub(super) fn created(&mut self, pod: &str, place: String) {
        self.wave.created += 1;
        self.made.insert(pod.into());
        *self.arrivals.entry(place).or_default() += 1;
    }

    pub(super) fn deleted(&mut self, pod: &str, place: String) {
        self.wave.deleted.push(pod.into());
        if self.made.remove(pod) {
            self.arrivals.entry(place).and_modify(|count| *count -= 1);
        } else {
            self.restarts.remove(pod);
            self.gone.push((pod.into(), place));
        }
    }

    pub(super) fn end_wave(&mut self) {
        let wave = std::mem::take(&mut self.wave);
        if wave != Wave::default() && !self.effects.has_more_waves {
            self.effects.waves.push(wave);
        }
    }

    /// `usual_cause` is for pods that were replaced with no cause given.
    pub(super) fn finish(mut self, usual_cause: &str) -> Effects {
        let (mut recreated, mut in_place) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        // Where pods are interchangeable, those that the rollout meant to recreate have first call on a successor.
        self.gone.sort_by_key(|(pod, _)| !self.causes.contains_key(pod));
        for (pod, place) in self.gone {
            match self.arrivals.get_mut(&place).filter(|count| **count > 0) {
                Some(count) => {
                    *count -= 1;
                    let because = self.causes.remove(&pod).unwrap_or_else(|| usual_cause.into());
                    recreated.entry(because).or_default().push(pod);
                }
                None => self.effects.deleted.push(pod),
            }
        }
        self.restarts.into_iter().for_each(|(pod, restarts)| in_place.entry(restarts).or_default().push(pod));
        Effects {
            in_place: in_place.into_iter().map(|(restarts, pods)| InPlace { restarts, pods }).collect(),
            recreated: recreated.into_iter().map(|(because, pods)| Recreated { because, pods }).collect(),
            created: self.arrivals.values().sum(),
            ..self.effects
        }
    }
}
