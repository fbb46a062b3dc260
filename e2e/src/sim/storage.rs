//! A simulated CSI driver: provisions, expands and deletes volumes. Kubernetes itself binds them.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    Simulator,
    expansion::{self, Step, Usage},
};
use crate::{
    Api, Object,
    api::{ApiError, Change, MERGE_PATCH},
};

const DRIVER: &str = "sim.refit.dev";
const VOLUMES: &str = "/api/v1/persistentvolumes";

pub(crate) fn classes() -> Vec<Value> {
    let class = |name: &str, expansion: &str| {
        json!({
            "apiVersion": "storage.k8s.io/v1",
            "kind": "StorageClass",
            "metadata": {
                "name": name,
                "annotations": {"storageclass.kubernetes.io/is-default-class": (name == "standard").to_string()},
            },
            "provisioner": DRIVER,
            "allowVolumeExpansion": name != "fixed-size",
            "parameters": {"expansion": expansion},
        })
    };
    vec![
        class("standard", "online"),
        class("expand-at-mount", "at-mount"),
        class("expand-detached", "detached"),
        class("fixed-size", "online"),
    ]
}

/// Objects by namespace and name.
type Store = HashMap<(String, String), Value>;

#[derive(Default)]
struct Objects {
    classes: Store,
    claims: Store,
    volumes: Store,
    /// For each PVC's UID, the pods that had the PVC mounted when its backend grew.
    earlier_mounts: HashMap<String, HashSet<String>>,
}

enum Write {
    Create(String, Value),
    Patch(String, Value),
    Delete(String, Value),
}

pub(super) async fn run(simulator: &Simulator) {
    let objects = &Mutex::new(Objects::default());
    let mirror = |path, store: fn(&mut Objects) -> &mut Store| {
        simulator.api.watch(path, move |change| {
            record(store(&mut objects.lock()), change);
            simulator.storage_changed.notify_one();
        })
    };
    let act = async {
        loop {
            simulator.storage_changed.notified().await;
            let writes = objects.lock().plan(simulator);
            futures::stream::iter(writes)
                .for_each_concurrent(16, async |writes| {
                    // Each write has a precondition, so a stale write is refused, and the watch then delivers the
                    // newer state.
                    if let Err(error) = send(&simulator.api, writes).await
                        && !matches!(error.code, 404 | 409)
                    {
                        tracing::warn!("storage: {error}");
                        tokio::time::sleep(Duration::from_millis(500)).await;
                        simulator.storage_changed.notify_one();
                    }
                })
                .await;
            // The pause lets changes gather, because each round looks at every PVC.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::join!(
        mirror("/apis/storage.k8s.io/v1/storageclasses", |objects| &mut objects.classes),
        mirror("/api/v1/persistentvolumeclaims", |objects| &mut objects.claims),
        mirror(VOLUMES, |objects| &mut objects.volumes),
        act,
    );
}

fn key(object: &Value) -> (String, String) {
    (object.text("/metadata/namespace").to_owned(), object.name().to_owned())
}

fn named<'a>(store: &'a Store, name: &str) -> Option<&'a Value> {
    store.get(&(String::new(), name.to_owned()))
}

fn record(store: &mut Store, change: Change<Value>) {
    match change {
        Change::Listed(objects) => {
            *store = objects.into_iter().map(|object| (key(&object), object)).collect()
        }
        Change::Applied(object) => drop(store.insert(key(&object), object)),
        Change::Deleted(object) => drop(store.remove(&key(&object))),
    }
}

async fn send(api: &Api, writes: Vec<Write>) -> Result<(), ApiError> {
    for write in writes {
        match write {
            Write::Create(path, object) => api.post(&path, &object).await?,
            Write::Patch(path, patch) => api.patch(&path, MERGE_PATCH, &patch).await?,
            Write::Delete(path, options) => api.delete(&path, &options).await?,
        };
    }
    Ok(())
}

impl Objects {
    /// Returns sequences of writes that do not depend on each other.
    fn plan(&mut self, simulator: &Simulator) -> Vec<Vec<Write>> {
        let mut users = users_by_claim(simulator);
        let mut earlier_mounts = std::mem::take(&mut self.earlier_mounts);
        let mut writes: Vec<_> = self.volumes.values().filter_map(reclaim).map(|write| vec![write]).collect();
        for (id, claim) in &self.claims {
            let class = claim["metadata"]["annotations"]["volume.beta.kubernetes.io/storage-class"].as_str();
            let class = named(&self.classes, class.unwrap_or(claim.text("/spec/storageClassName")));
            let Some(class) = class.filter(|class| class["provisioner"] == DRIVER) else { continue };
            if claim["status"]["phase"] != "Bound" {
                writes.extend(provision(claim, class, &self.volumes).map(|write| vec![write]));
                continue;
            }
            let Some(volume) = named(&self.volumes, claim.text("/spec/volumeName")) else { continue };
            let mounts = users.remove(id);
            let mut usage = Usage { named: mounts.is_some(), ..Usage::default() };
            let mounts = mounts.unwrap_or_default();
            usage.mounted = !mounts.is_empty();
            match claim.text("/status/allocatedResourceStatuses/storage") {
                "" => {}
                "NodeResizePending" => {
                    let earlier = earlier_mounts.remove(claim.uid()).unwrap_or_else(|| mounts.clone());
                    usage.remounted = !mounts.is_subset(&earlier);
                    self.earlier_mounts.insert(claim.uid().to_owned(), earlier);
                }
                _ => drop(self.earlier_mounts.insert(claim.uid().to_owned(), mounts)),
            }
            let (size, mode) = (volume.text("/spec/capacity/storage"), class.text("/parameters/expansion"));
            let step = expansion::step(claim, size, mode, usage, &super::timestamp());
            writes.extend(step.map(|step| expand(claim, volume, step)));
        }
        writes
    }
}

/// Returns, for each PVC that an unfinished pod names, the UIDs of the pods that have started with that PVC.
fn users_by_claim(simulator: &Simulator) -> HashMap<(String, String), HashSet<String>> {
    let mut users = HashMap::<_, HashSet<_>>::new();
    for pod in simulator.pods.lock().iter().filter(|pod| !pod.is_finished()) {
        for claim in pod.claims() {
            let mounts = users.entry((pod.metadata.namespace.clone(), claim.to_owned())).or_default();
            mounts.extend(pod.status.start_time.as_ref().map(|_| pod.metadata.uid.clone()));
        }
    }
    users
}

fn reference(claim: &Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "namespace": claim["metadata"]["namespace"],
        "name": claim.name(),
        "uid": claim.uid(),
    })
}

fn provision(claim: &Value, class: &Value, volumes: &Store) -> Option<Write> {
    let name = format!("pvc-{}", claim.uid());
    // Kubernetes sets this once no existing volume fits and, if the class says so, a pod needs one.
    let is_asked = claim["metadata"]["annotations"]["volume.kubernetes.io/storage-provisioner"] == DRIVER;
    if !is_asked || !claim.text("/spec/volumeName").is_empty() || named(volumes, &name).is_some() {
        return None;
    }
    let volume = json!({
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
        "spec": {
            "capacity": {"storage": claim["spec"]["resources"]["requests"]["storage"]},
            "accessModes": claim["spec"]["accessModes"],
            "volumeMode": claim["spec"]["volumeMode"],
            "storageClassName": class.name(),
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": reference(claim),
            "csi": {"driver": DRIVER, "volumeHandle": name},
        },
    });
    Some(Write::Create(VOLUMES.to_owned(), volume))
}

fn reclaim(volume: &Value) -> Option<Write> {
    let is_due = volume["spec"]["csi"]["driver"] == DRIVER
        && volume["status"]["phase"] == "Released"
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
        && !volume.is_terminating();
    is_due.then(|| {
        let options = json!({"preconditions": {"resourceVersion": volume["metadata"]["resourceVersion"]}});
        Write::Delete(format!("{VOLUMES}/{}", volume.name()), options)
    })
}

fn expand(claim: &Value, volume: &Value, step: Step) -> Vec<Write> {
    let namespace = format!("/api/v1/namespaces/{}", claim.text("/metadata/namespace"));
    let unchanged = |object: &Value| json!({"resourceVersion": object["metadata"]["resourceVersion"]});
    let set_status = |status| {
        let path = format!("{namespace}/persistentvolumeclaims/{}/status", claim.name());
        Write::Patch(path, json!({"metadata": unchanged(claim), "status": status}))
    };
    match step {
        Step::Status(status) => vec![set_status(status)],
        Step::Fail(status, message) => {
            let event = json!({
                "metadata": {"generateName": format!("{}.", claim.name())},
                "involvedObject": reference(claim),
                "type": "Warning",
                "reason": "VolumeResizeFailed",
                "message": message,
                "source": {"component": DRIVER},
                "lastTimestamp": super::timestamp(),
            });
            vec![set_status(status), Write::Create(format!("{namespace}/events"), event)]
        }
        Step::GrowBackend(size) => {
            let patch = json!({"metadata": unchanged(volume), "spec": {"capacity": {"storage": size}}});
            vec![Write::Patch(format!("{VOLUMES}/{}", volume.name()), patch)]
        }
    }
}
