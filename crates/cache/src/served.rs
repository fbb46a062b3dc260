//! The API version at which this process reaches a kind.
//!
//! OpenKruise 1.9 moved seven kinds to `v1beta1`, and Refit's types are those of that version. A CRD that was taken
//! over from an earlier release has only `v1alpha1`. Paths and owner references then name that version, and objects are
//! converted as they are decoded. A process talks to one cluster, so it learns this once, as it starts.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use kube::Client;
use refit_api::advancedcronjob::AdvancedCronJob;
use refit_api::broadcastjob::BroadcastJob;
use refit_api::daemonset::DaemonSet;
use refit_api::images::{ImageListPullJob, ImagePullJob, NodeImage};
use refit_api::json::items;
use refit_api::sidecarset::SidecarSet;
use refit_api::{FieldError, Kind};
use serde_json::{Value, json};

use crate::{Resource, transport};

const OLD_VERSION: &str = "v1alpha1";

type Convert = fn(Value, &str) -> Result<Value, FieldError>;

struct MovedKind {
    resource: Resource,
    /// This is `None` if both versions have the same fields.
    convert: Option<Convert>,
    has_only_old_version: AtomicBool,
}

const fn moved<K: Kind>(convert: Option<Convert>) -> MovedKind {
    MovedKind { resource: Resource::of::<K>(), convert, has_only_old_version: AtomicBool::new(false) }
}

static MOVED: [MovedKind; 7] = [
    moved::<AdvancedCronJob>(Some(AdvancedCronJob::convert)),
    moved::<BroadcastJob>(None),
    moved::<DaemonSet>(Some(DaemonSet::convert)),
    moved::<ImageListPullJob>(None),
    moved::<ImagePullJob>(None),
    moved::<NodeImage>(None),
    moved::<SidecarSet>(Some(SidecarSet::convert)),
];

impl Resource {
    fn moved(&self) -> Option<&'static MovedKind> {
        self.is_custom.then(|| MOVED.iter().find(|kind| kind.resource == *self))?
    }

    /// Returns the version that requests and owner references must name.
    pub fn served_version(&self) -> &'static str {
        let is_old = self.moved().is_some_and(|kind| kind.has_only_old_version.load(Ordering::Relaxed));
        if is_old { OLD_VERSION } else { self.version }
    }

    /// Tells this process which versions the kind's CRD serves. Call this before the kind is first watched.
    pub fn note_served(&self, versions: &[impl AsRef<str>]) {
        let has = |version: &str| versions.iter().any(|served| served.as_ref() == version);
        if let Some(kind) = self.moved() {
            kind.has_only_old_version.store(has(OLD_VERSION) && !has(self.version), Ordering::Relaxed);
        }
    }

    /// Returns a status of Refit's types in the shape of the served version.
    pub fn served_status(&self, status: &Value) -> Value {
        let convert =
            self.moved().and_then(|kind| kind.convert).filter(|_| self.served_version() != self.version);
        let converted = convert.and_then(|convert| convert(json!({"status": status}), OLD_VERSION).ok());
        converted.map_or_else(|| status.clone(), |mut object| object["status"].take())
    }

    /// Returns an object, as it was served, in the shape of Refit's types.
    pub(crate) fn understood(&self, object: Value) -> Result<Value, FieldError> {
        match self.moved().and_then(|kind| kind.convert) {
            Some(convert) => convert(object, self.version),
            None => Ok(object),
        }
    }
}

/// Asks discovery, which every user may read, for what [`Resource::note_served`] needs to know.
pub async fn discover_versions(client: &Client) -> Result<()> {
    let Resource { group, version, .. } = MOVED[0].resource;
    let mut listings = Vec::new();
    for version in [version, OLD_VERSION] {
        let reply = transport::get(client, &format!("/apis/{group}/{version}")).await?;
        let listing: Value =
            if reply.code == 404 { Value::Null } else { serde_json::from_str(&reply.success()?)? };
        let has_all = MOVED.iter().all(|kind| lists(&listing, kind));
        listings.push((version, listing));
        if has_all {
            break;
        }
    }
    for kind in &MOVED {
        let served = listings.iter().filter(|(_, listing)| lists(listing, kind)).map(|(version, _)| *version);
        kind.resource.note_served(&served.collect::<Vec<_>>());
    }
    Ok(())
}

fn lists(listing: &Value, kind: &MovedKind) -> bool {
    items(&listing["resources"]).iter().any(|listed| listed["name"] == kind.resource.plural)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Custom, View};

    fn as_openkruise_stored<K: Kind + PartialEq>(list: &str) -> (Value, Custom<K>) {
        let list: Value = serde_json::from_str(list).unwrap();
        let object = items(&list["items"]).iter().find(|object| object["kind"] == K::KIND).unwrap();
        assert_eq!(object["apiVersion"], "apps.kruise.io/v1alpha1");
        (object.clone(), Custom::decode(&object.to_string()).unwrap())
    }

    #[test]
    fn a_kind_with_only_the_old_version_is_read_written_and_referred_to_at_that_version() {
        let (stored, set) =
            as_openkruise_stored::<DaemonSet>(include_str!("../../api/testdata/daemonset-settled.json"));
        let (resource, hash) = (Resource::of::<DaemonSet>(), &stored["status"]["daemonSetHash"]);
        assert_eq!(set.status.update_revision, *hash);

        resource.note_served(&["v1alpha1"]);
        assert_eq!(resource.collection_path(""), "/apis/apps.kruise.io/v1alpha1/daemonsets");
        assert_eq!(resource.controller_reference(&set.meta)["apiVersion"], "apps.kruise.io/v1alpha1");
        let status = resource.served_status(&json!(set.status));
        assert!(status["daemonSetHash"] == *hash && status["updateRevision"].is_null(), "{status}");

        resource.note_served(&["v1alpha1", "v1beta1"]);
        assert_eq!(resource.api_version(), "apps.kruise.io/v1beta1");
        assert_eq!(resource.served_status(&json!(set.status))["updateRevision"], *hash);
    }

    #[test]
    fn a_sidecarset_means_the_same_at_either_version() {
        let (mut stored, _) = as_openkruise_stored::<SidecarSet>(include_str!(
            "../../api/testdata/sidecar-spread-and-budget.json"
        ));
        stored["spec"]["namespace"] = "shop".into();
        stored["metadata"]["labels"] = json!({"apps.kruise.io/sidecarset-custom-version": "7"});
        let converted = SidecarSet::convert(stored.clone(), "v1beta1").unwrap();
        let [old, new] = [stored, converted].map(|it| Custom::<SidecarSet>::decode(&it.to_string()).unwrap());
        assert!(old.spec.is_ok());
        assert_eq!((old.spec, old.status), (new.spec, new.status));
    }
}
