//! Everything that the plan for one VolumeResize depends on.

pub(crate) mod set;

use std::sync::Arc;

use refit_api::volumeresize::VolumeResize;
use refit_api::{Gates, Time};
use refit_cache::{Custom, Key, Node, Pod, Pvc, StorageClass};
use serde_json::Value;

use crate::journal::RecreationJournal;
use crate::plan::RefusedWrite;
use crate::snapshot::set::TargetSet;

pub(crate) type ResizeObject = Custom<VolumeResize>;

pub(crate) struct Snapshot {
    pub(crate) resize: Arc<ResizeObject>,
    /// Every VolumeResize that names the same set.
    pub(crate) resizes_of_set: Vec<Arc<ResizeObject>>,
    pub(crate) set: Option<Arc<TargetSet>>,
    /// These include every claim whose name fits the set.
    pub(crate) claims: Vec<Arc<Pvc>>,
    /// The set's pods, and any other pod that names one of the claims.
    pub(crate) pods: Vec<Arc<Pod>>,
    /// The nodes that the pods run on.
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) classes: Vec<Arc<StorageClass>>,
    /// This is present while the VolumeResize has its finalizer. `set` is then from the same read.
    pub(crate) live: Option<LiveReads>,
    /// The refusal that the planned writes have met, if there is one.
    pub(crate) refusal: Option<RefusedWrite>,
    pub(crate) gates: Gates,
    pub(crate) now: Time,
}

/// The objects that were read from the API server in this reconcile.
pub(crate) struct LiveReads {
    pub(crate) journal_key: Key,
    pub(crate) journal: Option<Arc<RecreationJournal>>,
    /// The whole native set.
    pub(crate) set: Option<Value>,
}
