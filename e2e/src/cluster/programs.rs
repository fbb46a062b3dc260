//! Finds the Kubernetes programs, or installs them.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};

const DEFAULT_VERSION: &str = "1.34.3";
const HELM_4_VERSION: &str = "4.2.0";
const CONTROL_PLANE: &[&str] = &["kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];
const NODE: &[&str] = &["kubelet", "kube-proxy"];

/// The root of the source tree.
pub fn repository() -> &'static Path {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    package.parent().unwrap_or(package)
}

pub(super) fn on_path(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|dir| dir.join(name)).find(|file| file.is_file())
}

fn search_path() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// The programs all come from one folder, so that a kubectl elsewhere on the PATH cannot mix versions.
pub(super) struct Programs {
    dir: PathBuf,
    /// Whether Kubernetes is older than 1.20, where each program opens a plain HTTP port unless told not to.
    pub(super) is_ancient: bool,
}

impl Programs {
    pub(super) fn find(real_node: bool) -> anyhow::Result<Self> {
        let version = env::var("REFIT_KUBERNETES_VERSION").ok().filter(|version| !version.is_empty());
        let minor = version.as_deref().and_then(|version| version.split('.').nth(1)?.parse::<u32>().ok());
        let needed = CONTROL_PLANE.iter().chain(if real_node { NODE } else { &[] });
        let is_complete = |dir: &PathBuf| {
            needed.clone().all(|name| dir.join(name).is_file())
                && ["etcd", "helm"].iter().all(|name| dir.join(name).is_file() || on_path(name).is_some())
        };
        let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
        let dir = match (version, assets.into_iter().chain(search_path()).find(is_complete)) {
            (None, Some(dir)) => dir,
            (version, _) => install(version.as_deref().unwrap_or(DEFAULT_VERSION).trim_start_matches('v'))?,
        };
        Ok(Self { dir: dir.canonicalize()?, is_ancient: minor.is_some_and(|minor| minor < 20) })
    }

    pub(super) fn locate(&self, name: &str) -> Option<PathBuf> {
        Some(self.dir.join(name)).filter(|file| file.is_file()).or_else(|| on_path(name))
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.locate(name).unwrap_or_else(|| name.into())
    }
}

fn install(version: &str) -> anyhow::Result<PathBuf> {
    ensure!(
        !version.is_empty() && version.chars().all(|c| c.is_ascii_digit() || c == '.'),
        "REFIT_KUBERNETES_VERSION must look like {DEFAULT_VERSION}, not {version:?}"
    );
    install_once("kubernetes", version, "hack/install-kubernetes")
}

/// Returns Helm 4, which is installed when a test first needs it.
pub(super) fn helm_4() -> anyhow::Result<PathBuf> {
    Ok(install_once("helm", HELM_4_VERSION, "hack/install-helm4")?.join("helm"))
}

/// Runs `script` unless the cache has this version of `name`, and returns the folder of its programs.
fn install_once(name: &str, version: &str, script: &str) -> anyhow::Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let cache =
        cache.or_else(|| Some(env::home_dir()?.join(".cache"))).context("HOME is not set")?.join("refit");
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let prefix = cache.join(format!("{name}-{version}"));
    let finished = prefix.join("installed");
    if !finished.exists() {
        eprintln!("Installing {name} {version} in {}", prefix.display());
        let _ = fs::remove_dir_all(&prefix);
        let mut installer = Command::new(repository().join(script));
        installer.arg(version).arg(&prefix).stdin(Stdio::null()).stdout(std::io::stderr());
        ensure!(installer.status()?.success(), "could not install {name} {version}");
        fs::write(finished, "")?;
    }
    Ok(prefix.join("bin"))
}
