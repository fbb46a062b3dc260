//! The manager's settings, on which its plans depend.

use anyhow::{Context, Result};
use refit_api::Gates;
use refit_cache::Resource;
use refit_installation::Leader;
use serde_json::Value;

use crate::api::{ApiClient, items};

const LEASES: Resource = Resource::built_in("coordination.k8s.io", "Lease", "leases");
const DEPLOYMENTS: Resource = Resource::built_in("apps", "Deployment", "deployments");

#[derive(clap::Args, Clone)]
#[group(id = "manager")]
pub(crate) struct ManagerFlags {
    /// Where Refit is installed
    #[arg(long, global = true, value_name = "NAMESPACE", default_value = "kruise-system")]
    pub(crate) manager_namespace: String,
    /// The manager's gates, as Name=true,Other=false; else they are read from its Lease
    #[arg(long, global = true, value_name = "GATES", env = "REFIT_FEATURE_GATES")]
    pub(crate) feature_gates: Option<String>,
}

/// The manager's settings that change what a planner does.
#[derive(Clone, Copy, Default)]
pub(crate) struct ManagerSettings {
    pub(crate) gates: Gates,
    pub(crate) exclude_preparing_delete: bool,
}

impl ManagerFlags {
    pub(crate) fn lease_path(&self) -> String {
        LEASES.object_path(&self.manager_namespace, "kruise-manager")
    }

    pub(crate) fn deployment_path(&self) -> String {
        DEPLOYMENTS.object_path(&self.manager_namespace, "kruise-controller-manager")
    }

    /// Returns the manager's settings. It fails if they cannot be read, because a plan made with other gates could
    /// promise an update in place where pods and PVCs would be deleted.
    pub(crate) async fn settings(&self, api: &ApiClient) -> Result<ManagerSettings> {
        self.read_settings(api).await?.with_context(|| {
            format!(
                "cannot read the manager's feature gates from the Lease kruise-manager in namespace {}; \
                 pass --manager-namespace if Refit runs elsewhere, or --feature-gates (empty for the defaults)",
                self.manager_namespace
            )
        })
    }

    /// Reads the settings from the flag, else from the Lease, else from the managers' Deployment, which OpenKruise
    /// has too.
    pub(crate) async fn read_settings(&self, api: &ApiClient) -> Result<Option<ManagerSettings>> {
        if let Some(given) = &self.feature_gates {
            let gates = Gates::parse(std::slice::from_ref(given)).context("--feature-gates")?;
            return Ok(Some(ManagerSettings { gates, ..ManagerSettings::default() }));
        }
        let unknown =
            "the manager has a gate that this plugin does not know; update it, or pass --feature-gates";
        if let Some(leader) = api.get(&self.lease_path()).await.ok().as_ref().and_then(Leader::of) {
            let gates = Gates::parse(&leader.feature_gates).context(unknown)?;
            return Ok(Some(ManagerSettings {
                gates,
                exclude_preparing_delete: leader.cloneset_exclude_preparing_delete,
            }));
        }
        let Ok(deployment) = api.get(&self.deployment_path()).await else { return Ok(None) };
        let gates = Gates::parse(&gate_flags(&deployment)).context(unknown)?;
        Ok(Some(ManagerSettings { gates, ..ManagerSettings::default() }))
    }
}

fn gate_flags(deployment: &Value) -> Vec<String> {
    let arguments =
        items(deployment, "/spec/template/spec/containers/0/args").iter().filter_map(Value::as_str);
    let mut words = arguments.map(|word| word.trim_start_matches('-'));
    let mut values = Vec::new();
    while let Some(word) = words.next() {
        let value = if word == "feature-gates" { words.next() } else { word.strip_prefix("feature-gates=") };
        values.extend(value.map(String::from));
    }
    values
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn gates_are_found_in_each_of_gos_spellings() {
        let args = ["--v=4", "--feature-gates=A=true", "-feature-gates", "B=false"];
        let deployment = json!({"spec": {"template": {"spec": {"containers": [{"args": args}]}}}});
        assert_eq!(gate_flags(&deployment), ["A=true", "B=false"]);
    }
}
