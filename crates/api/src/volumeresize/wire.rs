//! The spec as users write it. The comments become the schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::IntOrString;
use crate::wire::Int32;

/// Which claims grow, and how.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    /// A native or Advanced StatefulSet in this namespace. It cannot be changed.
    pub(super) stateful_set_name: Option<String>,
    /// A CloneSet in this namespace, in place of statefulSetName. Refit sets it when the size in the CloneSet's
    /// claim template is edited. It cannot be changed.
    pub(super) clone_set_name: Option<String>,
    /// The least size of the claims made from each of these claim templates.
    pub(super) claims: Vec<ClaimSize>,
    /// How many claims may be growing at once. Defaults to 1.
    pub(super) max_concurrent: Option<Int32>,
    /// Starts nothing new. Claims that are growing go on.
    pub(super) paused: Option<bool>,
    /// IfRequired (the default) evicts a pod whose file system grows only when it is mounted again. Never
    /// only reports that.
    pub(super) restart_policy: Option<String>,
    /// How long a file system gets to grow under the running pod before a restart counts as required.
    /// Defaults to 300.
    pub(super) restart_after_seconds: Option<Int32>,
    /// Keep (the default) leaves the StatefulSet as it is. Recreate also brings its claim templates up to
    /// date, for which a native set is deleted and created again while its pods keep running.
    pub(super) template_policy: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ClaimSize {
    /// The name of an entry in the set's volumeClaimTemplates.
    pub(super) name: String,
    /// A quantity such as 20Gi.
    pub(super) size: IntOrString,
}
