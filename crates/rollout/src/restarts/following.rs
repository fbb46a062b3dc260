//! Reads the ConfigMaps and Secrets that a workload follows. They are read by name, since a watch would need the right
//! to list all Secrets, and only their digests are kept.

use std::collections::HashMap;

use parking_lot::Mutex;
use refit_api::restart::{self, ConfigContent, ConfigSource};
use refit_api::{Gate, Gates, Time};
use refit_cache::{Key, Meta, Resource, Uid};
use refit_runtime::{Reads, Unread};

const READ_EVERY_SECONDS: i64 = 30;
const FORGOTTEN_AFTER_SECONDS: i64 = 10 * READ_EVERY_SECONDS;

/// What is known of the objects in a workload's `refit.dev/restart-on`.
#[derive(Clone, Debug, Default)]
pub struct FollowedSources {
    /// The names are those of the annotation. An object that is missing, or could never be read, has no digest.
    pub digests: Vec<(String, Option<String>)>,
    /// Each of these says why an object is not followed.
    pub faults: Vec<String>,
    pub read_again: Option<Time>,
}

/// The latest readings for all workloads of one kind. Losing them only causes another read.
#[derive(Default)]
pub struct SourceFollower(Mutex<HashMap<Uid, SourceReading>>);

#[derive(Clone)]
struct SourceReading {
    at: Time,
    /// The workload's generation and its two annotations. An edit often comes with new data, and a pod should
    /// restart once for both.
    workload: (i64, [Option<String>; 2]),
    sources: FollowedSources,
}

impl SourceFollower {
    /// Returns the latest reading for `set`, and makes a new one when that is due.
    pub fn observe(&self, set: &Meta, gates: &Gates, reads: &Reads, now: Time) -> FollowedSources {
        let read = |source: &ConfigSource| {
            let resource = if source.is_secret { Resource::SECRETS } else { Resource::CONFIG_MAPS };
            reads.get(resource, &Key { namespace: set.namespace.clone(), name: source.name.as_str().into() })
        };
        self.observe_with(set, gates, now, read)
    }

    fn observe_with(
        &self,
        set: &Meta,
        gates: &Gates,
        now: Time,
        read: impl Fn(&ConfigSource) -> Result<Option<ConfigContent>, Unread>,
    ) -> FollowedSources {
        let Some(list) = set.annotations.get(restart::ON) else { return FollowedSources::default() };
        let listed = match ConfigSource::parse_list(list) {
            Ok(listed) => listed,
            Err(fault) => return FollowedSources { faults: vec![fault], ..FollowedSources::default() },
        };
        let annotations =
            [restart::REQUEST, restart::ON].map(|key| set.annotations.get(key).map(str::to_owned));
        let (workload, readings) = ((set.generation, annotations), || self.0.lock());
        let last = readings().get(&set.uid).cloned();
        // A reading from the future shows that the clock was set back.
        let is_fresh = |last: &&SourceReading| last.at <= now && Some(now) < last.sources.read_again;
        if let Some(last) = last.as_ref().filter(is_fresh).filter(|last| last.workload == workload) {
            return last.sources.clone();
        }

        let read_again = Some(now.plus_seconds(READ_EVERY_SECONDS));
        let (mut sources, mut is_complete) =
            (FollowedSources { read_again, ..FollowedSources::default() }, true);
        for source in listed {
            let (name, gate) = (source.to_string(), Gate::RestartOnSecretChange);
            let (digest, fault) = match (!source.is_secret || gates.is_on(gate)).then(|| read(&source)) {
                None => (None, Some(format!("is not followed until feature gate {gate} is on"))),
                Some(Ok(Some(content))) => (Some(source.digest(&content)), None),
                Some(Ok(None)) => (None, Some("does not exist".into())),
                Some(Err(unread)) => {
                    is_complete &= unread != Unread::NotYet;
                    // A pod that is created without a digest would miss the next change.
                    let known = last.iter().flat_map(|last| &last.sources.digests).find(|it| it.0 == name);
                    (known.and_then(|it| it.1.clone()), Some(format!("cannot be read: {unread}")))
                }
            };
            sources.faults.extend(fault.map(|fault| format!("{name} {fault}")));
            sources.digests.push((name, digest));
        }
        if is_complete {
            let mut readings = readings();
            if last.is_none() {
                readings.retain(|_, reading| reading.at.plus_seconds(FORGOTTEN_AFTER_SECONDS) > now);
            }
            readings.insert(set.uid.clone(), SourceReading { at: now, workload, sources: sources.clone() });
        }
        sources
    }
}

#[cfg(test)]
mod tests {
    use refit_cache::WireMeta;
    use serde_json::json;

    use super::*;

    fn set(list: &str, generation: i64) -> Meta {
        let set =
            json!({"metadata": {"uid": "web", "generation": generation, "annotations": {restart::ON: list}}});
        WireMeta::of(&set.to_string()).unwrap().view()
    }

    fn holding(value: &str) -> Result<Option<ConfigContent>, Unread> {
        Ok(serde_json::from_value(json!({"data": {"key": value}})).unwrap())
    }

    #[test]
    fn an_object_is_read_every_30_seconds_and_after_an_edit_and_keeps_its_digest_while_reads_fail() {
        let follower = SourceFollower::default();
        let observe = |generation, second, reply: &dyn Fn() -> Result<Option<ConfigContent>, Unread>| {
            let (set, now) = (set("configmap/app", generation), Time::from_seconds(second));
            let mut sources = follower.observe_with(&set, &Gates::default(), now, |_| reply());
            (sources.digests.remove(0).1, sources.faults)
        };
        observe(1, 0, &|| Err(Unread::NotYet));
        let first = observe(1, 0, &|| holding("a"));
        assert!(first.0.is_some() && first.1.is_empty());
        assert_eq!(observe(1, 29, &|| unreachable!()), first);
        let second = observe(1, 30, &|| holding("b"));
        let third = observe(2, 31, &|| holding("c"));
        assert!(first != second && second != third);
        let failed = observe(2, 61, &|| Err(Unread::Failed("timeout".into())));
        assert_eq!(failed, (third.0, vec!["configmap/app cannot be read: timeout".into()]));
        assert_eq!(observe(2, 91, &|| Ok(None)), (None, vec!["configmap/app does not exist".into()]));
    }

    #[test]
    fn a_secret_is_not_read_without_its_gate() {
        let (set, now) = (set("secret/tls", 1), Time::default());
        let sources =
            SourceFollower::default().observe_with(&set, &Gates::default(), now, |_| unreachable!());
        assert_eq!(
            sources.faults,
            ["secret/tls is not followed until feature gate RestartOnSecretChange is on"]
        );
    }
}
