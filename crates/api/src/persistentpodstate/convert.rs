//! Translations between the versions, which differ in the name of the lists of node labels.

use serde_json::{Value, json};

use super::read::RETENTION_POLICIES;
use crate::json::{each, set, take};

pub(super) const ALPHA_KEYS: &str = "nodeTopologyKeys";
pub(super) const BETA_KEYS: &str = "keys";

pub(super) fn to_beta(object: &mut Value) {
    each_topology(object, &mut |topology| rename(topology, ALPHA_KEYS, BETA_KEYS));
}

pub(super) fn to_alpha(object: &mut Value) {
    each_topology(object, &mut |topology| rename(topology, BETA_KEYS, ALPHA_KEYS));
}

pub(super) fn schema_to_beta(schema: &mut Value) {
    const PREFERRED: &str = "preferredPersistentTopology.items.properties";
    each(schema, "properties.spec.properties", &mut |fields| {
        for topology in ["requiredPersistentTopology", &format!("{PREFERRED}.preference")] {
            each(fields, &format!("{topology}.properties"), &mut |it| rename(it, ALPHA_KEYS, BETA_KEYS));
        }
        each(fields, &format!("{PREFERRED}.weight"), &mut |weight| set(weight, "minimum", 0));
        each(fields, "persistentPodStateRetentionPolicy", &mut |policy| {
            set(policy, "enum", json!(RETENTION_POLICIES.map(|(name, _)| name)));
        });
    });
}

fn each_topology(object: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    each(object, "spec.requiredPersistentTopology", visit);
    each(object, "spec.preferredPersistentTopology.preference", visit);
}

fn rename(fields: &mut Value, from: &str, to: &str) {
    take(fields, from).into_iter().for_each(|value| set(fields, to, value));
}
