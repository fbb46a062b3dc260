//! All that a plan depends on.

use std::sync::Arc;

use refit_api::volumeresize::VolumeResize;
use refit_api::{Gates, Time};
use refit_cache::{Custom, Key, Node, Pod, Pvc, StorageClass};
use serde_json::Value;

use crate::journal::Journal;
use crate::plan::Refusal;
use crate::set::Set;

pub(crate) type Resize = Custom<VolumeResize>;

pub(crate) struct Snapshot {
    pub(crate) resize: Arc<Resize>,
    /// Every VolumeResize that names the same set.
    pub(crate) rivals: Vec<Arc<Resize>>,
    pub(crate) set: Option<Arc<Set>>,
    /// At least those whose names fit the set.
    pub(crate) claims: Vec<Arc<Pvc>>,
    /// The set's, and any other that names one of the claims.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// Those of the pods.
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) classes: Vec<Arc<StorageClass>>,
    /// Present while the VolumeResize has its finalizer. `set` is then from the same read.
    pub(crate) live: Option<Live>,
    /// What stands in the way of the writes that would be planned without it.
    pub(crate) refusal: Option<Refusal>,
    pub(crate) gates: Gates,
    pub(crate) now: Time,
}

/// Read from the API server in this pass.
pub(crate) struct Live {
    pub(crate) journal_key: Key,
    pub(crate) journal: Option<Arc<Journal>>,
    /// The whole native set.
    pub(crate) set: Option<Value>,
}
