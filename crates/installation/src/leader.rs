//! What the leading manager says about itself on the Lease, so that a preview plans as it would.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The release and the settings of the manager that holds the Lease.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Leader {
    pub identity: String,
    pub version: String,
    /// The gates that are not at their default, as for `--feature-gates`.
    pub feature_gates: Vec<String>,
    pub cloneset_exclude_preparing_delete: bool,
}

impl Leader {
    /// The annotation of the Lease that holds this as JSON.
    pub const ANNOTATION: &str = "refit.dev/leader";

    /// Reads the annotation. Returns `None` if someone else holds the Lease by now, such as OpenKruise.
    pub fn of(lease: &Value) -> Option<Self> {
        let leader: Self =
            serde_json::from_str(lease["metadata"]["annotations"][Self::ANNOTATION].as_str()?).ok()?;
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        (holder.is_empty() || holder == leader.identity).then_some(leader)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_earlier_holder_left_on_the_lease_does_not_count() {
        let annotations = json!({Leader::ANNOTATION: r#"{"identity": "a", "version": "1"}"#});
        let held_by = |holder| {
            Leader::of(&json!({"metadata": {"annotations": annotations}, "spec": {"holderIdentity": holder}}))
        };
        assert_eq!(held_by("a").unwrap().version, "1");
        assert!(held_by("").is_some() && held_by("b").is_none());
    }
}
