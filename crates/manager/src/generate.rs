//! The manifests that derive from the code.

use std::path::Path;

use anyhow::Context;

const HEADER: &str = "# Written by hack/generate; do not edit.\n";

pub(crate) fn write(folder: &Path) -> anyhow::Result<()> {
    std::fs::create_dir_all(folder.join("crds"))
        .with_context(|| format!("cannot use {}", folder.display()))?;
    for (name, text) in manifests()? {
        std::fs::write(folder.join(&name), text).with_context(|| format!("cannot write {name}"))?;
    }
    Ok(())
}

/// Pairs of a relative path and its content.
fn manifests() -> anyhow::Result<Vec<(String, String)>> {
    let configurations = refit_webhook::empty_configurations().map(|object| serde_yaml::to_string(&object));
    let configurations = configurations.into_iter().collect::<Result<Vec<_>, _>>()?.join("---\n");
    let mut files = vec![("webhooks.yaml".to_owned(), format!("{HEADER}{configurations}"))];
    for crd in refit_api::definitions() {
        let path = format!("crds/{}.yaml", crd.spec.names.plural);
        files.push((path, format!("{HEADER}{}", serde_yaml::to_string(&crd)?)));
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deploy_folder_matches_the_code() {
        let deploy = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy");
        for (name, text) in manifests().unwrap() {
            let stored = std::fs::read_to_string(deploy.join(&name)).unwrap_or_default();
            assert!(stored == text, "deploy/{name} is stale: run hack/generate");
        }
        let crds = std::fs::read_dir(deploy.join("crds")).unwrap().count();
        assert_eq!(crds, refit_api::definitions().len(), "deploy/crds holds a file that no kind explains");
    }
}
