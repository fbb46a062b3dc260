//! The kinds of workload, and how a command line names one.

use anyhow::{Context, Result, bail, ensure};
use refit_api::Kind as _;
use refit_api::cloneset::CloneSet;
use refit_api::daemonset::DaemonSet;
use refit_api::sidecarset::SidecarSet;
use refit_api::statefulset::StatefulSet;
use refit_api::uniteddeployment::UnitedDeployment;
use refit_cache::Resource;
use serde_json::Value;

/// A kind that the plugin can show and steer. Every `match` on it names each kind, so that the compiler finds the
/// places that a new kind needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SupportedKind {
    CloneSet,
    StatefulSet,
    DaemonSet,
    SidecarSet,
    UnitedDeployment,
}

impl SupportedKind {
    pub(crate) const ALL: [SupportedKind; 5] = [
        SupportedKind::CloneSet,
        SupportedKind::StatefulSet,
        SupportedKind::DaemonSet,
        SupportedKind::SidecarSet,
        SupportedKind::UnitedDeployment,
    ];

    /// Returns the resource at its storage version, which can be read even while no manager runs.
    pub(crate) fn resource(self) -> Resource {
        match self {
            SupportedKind::CloneSet => Resource::of::<CloneSet>(),
            SupportedKind::StatefulSet => Resource::of::<StatefulSet>(),
            SupportedKind::DaemonSet => Resource::of::<DaemonSet>(),
            SupportedKind::SidecarSet => Resource::of::<SidecarSet>(),
            SupportedKind::UnitedDeployment => Resource::of::<UnitedDeployment>(),
        }
    }

    /// Returns Kubernetes' own kind of the same name, if there is one.
    pub(crate) fn native(self) -> Option<Resource> {
        match self {
            SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                Some(refit_rollout::native::counterpart(self.resource()))
            }
            SupportedKind::CloneSet | SupportedKind::SidecarSet | SupportedKind::UnitedDeployment => None,
        }
    }

    /// Returns the kind's short names. The plugin prints the first, since kubectl accepts that name too.
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            SupportedKind::CloneSet => &["cloneset", "clone"],
            SupportedKind::StatefulSet => &["asts", "sts"],
            SupportedKind::DaemonSet => &["ads", "ds", "daemon"],
            SupportedKind::SidecarSet => &["sidecarset"],
            SupportedKind::UnitedDeployment => &["uniteddeployment", "ud"],
        }
    }

    pub(crate) fn named(word: &str) -> Option<SupportedKind> {
        SupportedKind::ALL.into_iter().find(|kind| is_name_of(word, kind.resource(), kind.names()))
    }

    pub(crate) fn of_manifest(api_version: &str, kind: &str) -> Option<SupportedKind> {
        let group = refit_api::names::group_of(api_version);
        SupportedKind::ALL
            .into_iter()
            .find(|own| own.resource().kind == kind && own.resource().group == group)
    }

    pub(crate) fn to_stored_version(self, object: Value) -> Result<Value> {
        let convert = match self {
            SupportedKind::CloneSet => CloneSet::convert,
            SupportedKind::StatefulSet => StatefulSet::convert,
            SupportedKind::DaemonSet => DaemonSet::convert,
            SupportedKind::SidecarSet => SidecarSet::convert,
            SupportedKind::UnitedDeployment => UnitedDeployment::convert,
        };
        convert(object, self.resource().version).map_err(|error| anyhow::anyhow!("{error}"))
    }

    /// Returns the JSON pointer to a field of the rolling update, such as `paused`. A UnitedDeployment has none.
    pub(crate) fn rolling(self, field: &str) -> Option<String> {
        match self {
            SupportedKind::CloneSet | SupportedKind::SidecarSet => {
                Some(format!("/spec/updateStrategy/{field}"))
            }
            SupportedKind::StatefulSet | SupportedKind::DaemonSet => {
                Some(format!("/spec/updateStrategy/rollingUpdate/{field}"))
            }
            SupportedKind::UnitedDeployment => None,
        }
    }
}

/// A workload on the command line.
#[derive(clap::Args)]
pub(crate) struct WorkloadArgument {
    /// KIND/NAME, or KIND NAME
    #[arg(required = true, num_args = 1..=2, value_name = "WORKLOAD")]
    workload: Vec<String>,
}

impl WorkloadArgument {
    pub(crate) fn reference(&self) -> Result<WorkloadReference> {
        let (reference, rest) = WorkloadReference::take(&self.workload)?;
        ensure!(rest.is_empty(), "expected one workload, but got {:?} too", rest.join(" "));
        Ok(reference)
    }
}

/// The kind and name that a command line gives.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WorkloadReference {
    pub(crate) kind: SupportedKind,
    pub(crate) name: String,
    /// The kind was given with Kubernetes' own group, as in `statefulsets.apps`.
    pub(crate) is_native: bool,
}

impl WorkloadReference {
    /// Reads a workload from the first words, and returns the others.
    pub(crate) fn take(words: &[String]) -> Result<(WorkloadReference, &[String])> {
        let (kind, name, rest) = split_reference(words)?;
        let is_native = kind.ends_with(".apps");
        let kind = SupportedKind::named(kind).with_context(|| {
            format!(
                "{kind:?} is not one of Refit's workloads: cloneset, statefulset, daemonset, sidecarset, \
                 uniteddeployment"
            )
        })?;
        ensure!(refit_api::names::is_dns_subdomain(name), "{name:?} cannot be a workload's name");
        Ok((WorkloadReference { kind, name: name.into(), is_native }, rest))
    }
}

/// Whether a word is a resource's name, plural or short name, which may be followed by an API version and a group.
pub(crate) fn is_name_of(word: &str, resource: Resource, short_names: &[&str]) -> bool {
    let name = word.split('.').next().unwrap_or_default().to_ascii_lowercase();
    name == resource.plural || name.eq_ignore_ascii_case(resource.kind) || short_names.contains(&&*name)
}

/// Reads `KIND/NAME` or `KIND NAME` from the first words, and returns the others too.
pub(crate) fn split_reference(words: &[String]) -> Result<(&str, &str, &[String])> {
    let (first, rest) = words.split_first().context("name a workload, such as cloneset/web")?;
    match (first.split_once('/'), rest.split_first()) {
        (Some((kind, name)), _) => Ok((kind, name, rest)),
        (None, Some((name, rest))) if !name.contains('=') => Ok((first, name, rest)),
        (None, _) => bail!("{first:?} is not a workload; give its kind and name, such as cloneset/web"),
    }
}

/// Splits words such as `app=web:2`. `form` shows what is expected.
pub(crate) fn assignments<'a>(words: &'a [String], form: &str) -> Result<Vec<(&'a str, &'a str)>> {
    ensure!(!words.is_empty(), "expected at least one {form}");
    let split = |word: &'a String| {
        let pair = word.split_once('=').filter(|(name, value)| !name.is_empty() && !value.is_empty());
        pair.with_context(|| format!("expected {form}, but got {word:?}"))
    };
    words.iter().map(split).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<(SupportedKind, String, usize)> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        WorkloadReference::take(&words).map(|(found, rest)| (found.kind, found.name, rest.len()))
    }

    #[test]
    fn a_workload_is_named_as_for_kubectl() {
        for line in ["cloneset/web", "clone web", "CloneSet/web", "clonesets.v1beta1.apps.kruise.io web"] {
            assert_eq!(read(line).unwrap(), (SupportedKind::CloneSet, "web".into(), 0), "{line}");
        }
        assert_eq!(read("sts db data=2Gi").unwrap(), (SupportedKind::StatefulSet, "db".into(), 1));
    }

    #[test]
    fn what_is_no_workload_is_refused_by_name() {
        for (line, expected) in [
            ("web", "give its kind and name"),
            ("web app=a:1", "give its kind and name"),
            ("deployment/web", "\"deployment\" is not one of"),
            ("clone/..", "cannot be a workload's name"),
            ("clone/", "cannot be a workload's name"),
        ] {
            assert!(read(line).unwrap_err().to_string().contains(expected), "{line}");
        }
    }
}
