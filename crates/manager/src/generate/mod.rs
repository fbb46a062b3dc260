//! The CRDs, and the tables from which the chart derives its roles.

mod rights;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use refit_api::{Gate, Gates, KEEP_ANNOTATIONS};
use serde_json::{Value, json};

const HEADER: &str = "# Written by hack/generate; do not edit.\n";
const CHART: &str = "charts/refit/generated";

pub(crate) fn write(repository: &Path) -> anyhow::Result<()> {
    for (name, text) in files()? {
        let path = repository.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(repository))
            .and_then(|()| std::fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Returns pairs of a path in the repository and its content.
fn files() -> anyhow::Result<Vec<(String, String)>> {
    let tables = [
        ("gates", gates()?),
        ("keep", json!(BTreeMap::from(KEEP_ANNOTATIONS))),
        ("rights", json!(rights::by_role())),
        ("webhooks", json!(refit_webhook::empty_configurations())),
        ("protection", json!(refit_deletion_protection::admission_policies())),
    ];
    let mut files = Vec::new();
    for (name, table) in tables {
        files.push((format!("{CHART}/{name}.yaml"), format!("{HEADER}{}", serde_yaml::to_string(&table)?)));
    }
    for crd in refit_api::definitions() {
        let plural = &crd.spec.names.plural;
        files.push((
            format!("deploy/crds/{plural}.yaml"),
            format!("{HEADER}{}", serde_yaml::to_string(&crd)?),
        ));
        files.push((format!("{CHART}/crds/{plural}.json"), serde_json::to_string(&crd)? + "\n"));
    }
    Ok(files)
}

/// Returns each gate's stage and default, and which gates force others: first off, then on.
fn gates() -> anyhow::Result<Value> {
    let describe =
        |gate: Gate| json!({ "stage": gate.stage().to_string(), "default": gate.is_on_by_default() });
    let gates: BTreeMap<_, _> = Gate::all().map(|gate| (gate.name(), describe(gate))).collect();
    let mut overrides = Vec::new();
    for (others, state) in [("AllAlpha=true,AllBeta=true", false), ("", true)] {
        for cause in Gate::all() {
            let gates = Gates::parse(&[format!("{others},{cause}={state}")])?;
            let forced = gates.overrides().filter(|forced| forced.because == cause);
            overrides.extend(
                forced.map(|it| json!({ "because": cause.name(), "state": state, "gate": it.gate.name() })),
            );
        }
    }
    Ok(json!({ "gates": gates, "overrides": overrides }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generated_files_match_the_code() {
        let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let files = files().unwrap();
        for (name, text) in &files {
            let stored = std::fs::read_to_string(repository.join(name)).unwrap_or_default();
            assert!(stored == *text, "{name} is stale: run hack/generate");
        }
        for folder in ["deploy/crds", &format!("{CHART}/crds")] {
            let present = std::fs::read_dir(repository.join(folder)).unwrap().count();
            let written = files.iter().filter(|(name, _)| name.starts_with(folder)).count();
            assert_eq!(present, written, "{folder} holds a file that no kind explains");
        }
    }

    #[test]
    fn the_chart_has_the_version_of_the_programs() {
        let chart: Value = serde_yaml::from_str(include_str!("../../../../charts/refit/Chart.yaml")).unwrap();
        assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    }
}
