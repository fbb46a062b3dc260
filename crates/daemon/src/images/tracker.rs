//! Keeps one pull under way for each tag that has no final status.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use refit_api::Time;
use refit_api::images::{
    Image, NodeImage, NodeImageStatus, Reference, Sandbox, SecretReference, Tag, TagPolicy, TagStatus,
};
use tokio::sync::watch;

/// All that a pull needs to know.
#[derive(Clone)]
pub(super) struct TagPull {
    pub(super) image: Reference,
    pub(super) tag: Tag,
    pub(super) secrets: Vec<SecretReference>,
    pub(super) sandbox: Sandbox,
    /// When an earlier run of the daemon began this pull.
    pub(super) started: Option<Time>,
}

/// A pull's latest status. The pull is abandoned when this is dropped.
pub(super) type PullProgress = watch::Receiver<TagStatus>;

#[derive(Default)]
pub(super) struct Tracker(HashMap<Reference, (TagPull, PullProgress)>);

impl Tracker {
    /// Starts and abandons pulls as the spec demands, and returns the status that says where they stand.
    pub(super) fn follow(
        &mut self,
        spec: &NodeImage,
        stored: &NodeImageStatus,
        mut start: impl FnMut(TagPull) -> PullProgress,
    ) -> NodeImageStatus {
        let mut earlier = std::mem::take(&mut self.0);
        let mut entries = Vec::new();
        for (name, Image { pull_secrets, sandbox_config, tags }) in &spec.images {
            for tag in tags {
                let image = Reference { name: name.clone(), tag: tag.tag.clone() };
                let answer = stored.answer(name, tag);
                if let Some(done) = answer.filter(|answer| answer.completion_time.is_some()) {
                    entries.push((name.clone(), done.clone()));
                } else if let Entry::Vacant(slot) = self.0.entry(image.clone()) {
                    let request = TagPull {
                        image,
                        tag: tag.clone(),
                        secrets: pull_secrets.clone(),
                        sandbox: sandbox_config.clone().unwrap_or_default(),
                        started: answer.and_then(|answer| answer.start_time),
                    };
                    let running = earlier.remove(&request.image).filter(|(began, _)| began.covers(&request));
                    let pull = running.unwrap_or_else(|| (request.clone(), start(request)));
                    entries.push((name.clone(), pull.1.borrow().clone()));
                    slot.insert(pull);
                }
            }
        }
        NodeImageStatus::of(entries.len(), entries)
    }
}

impl TagPull {
    /// Returns whether the pull that began with this request also satisfies a later request. A pull never satisfies
    /// an owner whose secrets it did not use.
    fn covers(&self, later: &TagPull) -> bool {
        let (began, now) = (&self.tag, &later.tag);
        let limits = |tag: &Tag| TagPolicy { ttl_seconds_after_finished: None, ..tag.pull_policy.clone() };
        // All tags of an image name share the secrets and the sandbox config, so jobs change them for each other's
        // pulls without intending to.
        let has_same_access = (&self.secrets, &self.sandbox) == (&later.secrets, &later.sandbox);
        (began.version, began.created_at) == (now.version, now.created_at)
            && (limits(began), &began.image_pull_policy) == (limits(now), &now.image_pull_policy)
            && now.owner_references.iter().all(|owner| began.owner_references.contains(owner))
            && (has_same_access || !now.owner_references.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[derive(Default)]
    struct Node {
        tracker: Tracker,
        pulls: Vec<(TagPull, watch::Sender<TagStatus>)>,
    }

    impl Node {
        fn follow(&mut self, tags: Value, reported: Value) -> NodeImageStatus {
            self.follow_image(json!({"tags": tags}), reported)
        }

        fn follow_image(&mut self, image: Value, reported: Value) -> NodeImageStatus {
            let spec = serde_json::from_value(json!({"images": {"web": image}})).unwrap();
            let stored =
                serde_json::from_value(json!({"imageStatuses": {"web": {"tags": reported}}})).unwrap();
            self.tracker.follow(&spec, &stored, |request| {
                let (sender, progress) = watch::channel(TagStatus::default());
                self.pulls.push((request, sender));
                progress
            })
        }

        fn running(&self) -> Vec<bool> {
            self.pulls.iter().map(|(_, sender)| !sender.is_closed()).collect()
        }
    }

    const NOON: &str = "2026-01-05T12:00:00Z";

    #[test]
    fn a_final_status_of_the_same_version_is_kept_and_starts_nothing() {
        let mut node = Node::default();
        let done = json!([{"tag": "1", "phase": "Failed", "completionTime": NOON}, {"tag": "gone"}]);
        let status = node.follow(json!([{"tag": "1"}]), done.clone());
        assert_eq!((status.desired, status.failed, status.waiting, node.pulls.len()), (1, 1, 0, 0));
        node.follow(json!([{"tag": "1", "version": 1}]), done);
        assert_eq!(node.running(), [true]);
    }

    #[test]
    fn an_unfinished_pull_is_resumed_with_its_start_time() {
        let mut node = Node::default();
        node.follow(json!([{"tag": "1"}]), json!([{"tag": "1", "phase": "Pulling", "startTime": NOON}]));
        assert_eq!(node.pulls[0].0.started, Time::parse(NOON));
    }

    #[test]
    fn a_pull_begins_again_when_its_settings_are_edited() {
        let owned = json!([{"tag": "1", "ownerReferences": [{"uid": "a"}]}]);
        let (plain, secrets) = (json!([{"tag": "1"}]), json!([{"name": "login"}]));
        for (before, after, begins_again) in [
            (&plain, json!({"tags": [{"tag": "1", "pullPolicy": {"timeoutSeconds": 5}}]}), true),
            (&plain, json!({"tags": [{"tag": "1", "imagePullPolicy": "IfNotPresent"}]}), true),
            (&plain, json!({"tags": plain, "pullSecrets": secrets}), true),
            (&plain, json!({"tags": plain, "sandboxConfig": {"labels": {"a": "b"}}}), true),
            (&plain, json!({"tags": [{"tag": "1", "pullPolicy": {"ttlSecondsAfterFinished": 5}}]}), false),
            (&owned, json!({"tags": owned, "pullSecrets": secrets}), false),
        ] {
            let mut node = Node::default();
            node.follow(before.clone(), json!([]));
            node.follow_image(after.clone(), json!([]));
            assert_eq!(node.running(), if begins_again { vec![false, true] } else { vec![true] }, "{after}");
        }
    }

    #[test]
    fn a_pull_is_abandoned_for_a_new_version_a_new_owner_or_a_final_status() {
        let owned = |uids: &[&str]| json!([{"tag": "1", "ownerReferences": uids.iter().map(|uid| json!({"uid": uid})).collect::<Value>()}]);
        for (tags, reported, running) in [
            (owned(&["a"]), json!([]), vec![true]),
            (owned(&["a", "c"]), json!([]), vec![false, true]),
            (json!([{"tag": "1", "version": 1}]), json!([]), vec![false, true]),
            (json!([]), json!([]), vec![false]),
            (owned(&["a"]), json!([{"tag": "1", "completionTime": NOON}]), vec![false]),
        ] {
            let mut node = Node::default();
            node.follow(owned(&["a", "b"]), json!([]));
            node.follow(tags.clone(), reported);
            assert_eq!(node.running(), running, "{tags}");
        }
    }
}
