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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    CloneSet,
    StatefulSet,
    DaemonSet,
    SidecarSet,
    UnitedDeployment,
}

impl Kind {
    pub(crate) const ALL: [Kind; 5] =
        [Kind::CloneSet, Kind::StatefulSet, Kind::DaemonSet, Kind::SidecarSet, Kind::UnitedDeployment];

    /// At the stored version, which can be read with every manager down.
    pub(crate) fn resource(self) -> Resource {
        match self {
            Kind::CloneSet => Resource::of::<CloneSet>(),
            Kind::StatefulSet => Resource::of::<StatefulSet>(),
            Kind::DaemonSet => Resource::of::<DaemonSet>(),
            Kind::SidecarSet => Resource::of::<SidecarSet>(),
            Kind::UnitedDeployment => Resource::of::<UnitedDeployment>(),
        }
    }

    /// Kubernetes' own kind of the same name.
    pub(crate) fn native(self) -> Option<Resource> {
        let has_one = matches!(self, Kind::StatefulSet | Kind::DaemonSet);
        has_one.then(|| refit_rollout::native::counterpart(self.resource()))
    }

    /// The first is the one that is printed, since kubectl takes it for this kind too.
    pub(crate) fn names(self) -> &'static [&'static str] {
        match self {
            Kind::CloneSet => &["cloneset", "clone"],
            Kind::StatefulSet => &["asts", "sts"],
            Kind::DaemonSet => &["ads", "ds", "daemon"],
            Kind::SidecarSet => &["sidecarset"],
            Kind::UnitedDeployment => &["uniteddeployment", "ud"],
        }
    }

    /// Takes a kind, plural or short name, which may go on with a version and group.
    pub(crate) fn named(word: &str) -> Option<Kind> {
        let name = word.split('.').next()?.to_ascii_lowercase();
        Kind::ALL.into_iter().find(|kind| {
            let plural = kind.resource().plural;
            name == plural || plural.strip_suffix('s') == Some(&name) || kind.names().contains(&&*name)
        })
    }

    pub(crate) fn of_manifest(api_version: &str, kind: &str) -> Option<Kind> {
        let group = api_version.split('/').next();
        Kind::ALL.into_iter().find(|own| own.resource().kind == kind && Some(own.resource().group) == group)
    }

    pub(crate) fn to_stored_version(self, object: Value) -> Result<Value> {
        let convert = match self {
            Kind::CloneSet => CloneSet::convert,
            Kind::StatefulSet => StatefulSet::convert,
            Kind::DaemonSet => DaemonSet::convert,
            Kind::SidecarSet => SidecarSet::convert,
            Kind::UnitedDeployment => UnitedDeployment::convert,
        };
        convert(object, self.resource().version).map_err(|error| anyhow::anyhow!("{error}"))
    }

    /// The JSON pointer to a field of the rolling update, such as `paused`. A UnitedDeployment has none.
    pub(crate) fn rolling(self, field: &str) -> Option<String> {
        match self {
            Kind::CloneSet | Kind::SidecarSet => Some(format!("/spec/updateStrategy/{field}")),
            Kind::StatefulSet | Kind::DaemonSet => {
                Some(format!("/spec/updateStrategy/rollingUpdate/{field}"))
            }
            Kind::UnitedDeployment => None,
        }
    }
}

/// A workload on the command line.
#[derive(clap::Args)]
pub(crate) struct Target {
    /// KIND/NAME, or KIND NAME
    #[arg(required = true, num_args = 1..=2, value_name = "WORKLOAD")]
    workload: Vec<String>,
}

impl Target {
    pub(crate) fn reference(&self) -> Result<Reference> {
        let (reference, rest) = Reference::take(&self.workload)?;
        ensure!(rest.is_empty(), "expected one workload, but got {:?} too", rest.join(" "));
        Ok(reference)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reference {
    pub(crate) kind: Kind,
    pub(crate) name: String,
    /// The kind was given with Kubernetes' own group, as in `statefulsets.apps`.
    pub(crate) is_native: bool,
}

impl Reference {
    /// Reads a workload from the first words, and returns the others.
    pub(crate) fn take(words: &[String]) -> Result<(Reference, &[String])> {
        let (first, rest) = words.split_first().context("name a workload, such as cloneset/web")?;
        let (kind, name, rest) = match (first.split_once('/'), rest.split_first()) {
            (Some((kind, name)), _) => (kind, name, rest),
            (None, Some((name, rest))) if !name.contains('=') => (&**first, &**name, rest),
            (None, _) => bail!("{first:?} is not a workload; give its kind and name, such as cloneset/web"),
        };
        let is_native = kind.ends_with(".apps");
        let kind = Kind::named(kind).with_context(|| {
            format!(
                "{kind:?} is not one of Refit's workloads: cloneset, statefulset, daemonset, sidecarset, \
                 uniteddeployment"
            )
        })?;
        ensure!(refit_api::names::is_dns_subdomain(name), "{name:?} cannot be a workload's name");
        Ok((Reference { kind, name: name.into(), is_native }, rest))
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

    fn read(line: &str) -> Result<(Kind, String, usize)> {
        let words: Vec<_> = line.split(' ').map(String::from).collect();
        Reference::take(&words).map(|(found, rest)| (found.kind, found.name, rest.len()))
    }

    #[test]
    fn a_workload_is_named_as_for_kubectl() {
        for line in ["cloneset/web", "clone web", "CloneSet/web", "clonesets.v1beta1.apps.kruise.io web"] {
            assert_eq!(read(line).unwrap(), (Kind::CloneSet, "web".into(), 0), "{line}");
        }
        assert_eq!(read("sts db data=2Gi").unwrap(), (Kind::StatefulSet, "db".into(), 1));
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
