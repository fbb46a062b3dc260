//! `doctor`: checks an installation, or whether Refit can take over from OpenKruise.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use refit_api::{Gate, Gates, Time};
use refit_cache::Resource;
use refit_installation::cluster::{InstalledCluster, is_served};
use refit_installation::{Leader, configuration_paths, held, liveness, obstacles, silenced};
use refit_webhook::{AdmissionPhase, configuration_url};
use serde::Serialize;
use serde_json::json;
use x509_parser::pem::Pem;

use crate::Session;
use crate::api::{self, items, number, text};
use crate::kind::SupportedKind;
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, few, line, plain, table};
use crate::poll::Poll;

const DAEMON_SETS: Resource = Resource::built_in("apps", "DaemonSet", "daemonsets");
const RENEWAL_DAYS: i64 = 30;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Check for a takeover. That is the default where OpenKruise is installed
    #[arg(long)]
    takeover: bool,
    /// For a takeover, a group that will be in installation.roleListGroups; may be repeated
    #[arg(long, value_name = "GROUP")]
    readable_group: Vec<String>,
    /// For a takeover, gates that will be set besides OpenKruise's present ones, as Name=true,Other=false
    #[arg(long, value_name = "GATES")]
    feature_gates: Vec<String>,
}

#[derive(Default, Serialize)]
struct Diagnosis {
    checks: Vec<DoctorCheck>,
}

#[derive(Serialize)]
struct DoctorCheck {
    name: &'static str,
    result: CheckOutcome,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum CheckOutcome {
    Ok,
    Warning,
    Failed,
    /// The user may not read what the check needs.
    Unknown,
}

/// The outcome of a check, with its message. An error counts as a failed check.
type Finding = Result<(CheckOutcome, String)>;

impl Diagnosis {
    fn add(&mut self, name: &'static str, finding: Finding) {
        let (result, message) = finding.unwrap_or_else(|error| {
            let message = format!("{error:#}");
            let is_forbidden = api::code(&error) == Some(403) || message.contains(" is forbidden: User ");
            (if is_forbidden { CheckOutcome::Unknown } else { CheckOutcome::Failed }, message)
        });
        self.checks.push(DoctorCheck { name, result, message });
    }
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let version = session.api.get("/version").await?;
    let namespace = session.manager.manager_namespace.clone();
    let doctor =
        Doctor { session, cluster: InstalledCluster { client: session.api.client.clone(), namespace } };
    let mut diagnosis = Diagnosis::default();
    diagnosis.add("cluster", Ok((CheckOutcome::Ok, format!("Kubernetes {}", text(&version, "/gitVersion")))));
    let [_, validating] = configuration_paths();
    let has_openkruise = doctor.cluster.exists(&validating).await;
    if args.takeover || has_openkruise.as_ref().is_ok_and(|exists| *exists) {
        diagnosis.add("OpenKruise", doctor.openkruise(has_openkruise).await);
        match doctor.obstacles(args).await {
            Ok(causes) if causes.is_empty() => {
                diagnosis.add(
                    "takeover",
                    Ok((CheckOutcome::Ok, "Refit serves all that this cluster uses".into())),
                );
            }
            Ok(causes) => causes
                .into_iter()
                .for_each(|cause| diagnosis.add("takeover", Ok((CheckOutcome::Failed, cause)))),
            Err(error) => diagnosis.add("takeover", Err(error)),
        }
        if let Some(warning) = doctor.silenced_schedules().await.transpose() {
            diagnosis.add("schedules", warning.map(|warning| (CheckOutcome::Warning, warning)));
        }
        if let Some(warning) = liveness::find(&doctor.cluster).await.transpose() {
            diagnosis.add("liveness", warning.map(|warning| (CheckOutcome::Warning, warning)));
        }
    } else {
        diagnosis.add("CRDs", doctor.definitions().await);
        diagnosis.add("managers", doctor.managers().await);
        diagnosis.add("Lease", doctor.lease().await);
        diagnosis.add("gates", doctor.gates().await);
        diagnosis.add("webhooks", doctor.webhooks().await);
        diagnosis.add("admission", doctor.admission().await);
        diagnosis.add("certificates", doctor.certificates().await);
        diagnosis.add("daemons", doctor.daemons().await);
        diagnosis.add("rollouts", doctor.rollouts().await);
    }
    session.out.report(&diagnosis);
    // For a takeover, a check that could not be made counts as failed.
    let fails = |check: &DoctorCheck| {
        check.result == CheckOutcome::Failed
            || (check.name, check.result) == ("takeover", CheckOutcome::Unknown)
    };
    Ok(if diagnosis.checks.iter().any(fails) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

struct Doctor<'a> {
    session: &'a Session,
    cluster: InstalledCluster,
}

impl Doctor<'_> {
    async fn openkruise(&self, exists: Result<bool>) -> Finding {
        if !exists? {
            return Ok((
                CheckOutcome::Warning,
                "it is not installed, so there is nothing to take over".into(),
            ));
        }
        let Session { api, manager, .. } = self.session;
        if api.find(&configuration_url(AdmissionPhase::Mutating)).await?.is_some() {
            return Ok((
                CheckOutcome::Warning,
                "a takeover has begun, and its webhook configurations are still there".into(),
            ));
        }
        let deployment = api.find(&manager.deployment_path()).await?.unwrap_or_default();
        Ok((
            CheckOutcome::Ok,
            format!("installed {}", text(&deployment, "/spec/template/spec/containers/0/image")),
        ))
    }

    /// Returns the causes for which the chart's own check would refuse a takeover.
    async fn obstacles(&self, args: &Args) -> Result<Vec<String>> {
        let deployment =
            self.session.api.find(&self.session.manager.deployment_path()).await?.unwrap_or_default();
        let flags = items(&deployment, "/spec/template/spec/containers/0/args").iter();
        let present = flags.filter_map(|flag| flag.as_str()?.strip_prefix("--feature-gates="));
        // OpenKruise may have a gate that Refit has never heard of.
        let known =
            present.flat_map(|list| list.split(',')).filter(|it| Gates::parse(&[(*it).into()]).is_ok());
        // The chart turns this gate on where it is needed, and finds the groups itself unless the values list some.
        let carried = [format!("{}=true", Gate::EphemeralJobController)].into_iter();
        let settings: Vec<_> =
            carried.chain(known.map(String::from)).chain(args.feature_gates.iter().cloned()).collect();
        let groups =
            if args.readable_group.is_empty() { vec!["*".to_owned()] } else { args.readable_group.clone() };
        let (crds, gates) = (self.cluster.crds().await?, Gates::parse(&settings)?);
        obstacles::find(&self.cluster, &crds, &groups, &gates).await
    }

    async fn silenced_schedules(&self) -> Result<Option<String>> {
        silenced::find(&self.cluster, &self.cluster.crds().await?, refit_runtime::now()).await
    }

    async fn definitions(&self) -> Finding {
        let (mut installed, own) = (self.cluster.crds().await?, refit_api::definitions());
        installed.retain(|crd| {
            let conditions = crd.status.iter().flat_map(|status| status.conditions.iter().flatten());
            is_served(crd)
                && conditions.into_iter().any(|found| found.type_ == "Established" && found.status == "True")
        });
        ensure!(!installed.is_empty(), "none is installed");
        let missing =
            own.iter().filter(|own| installed.iter().all(|crd| crd.metadata.name != own.metadata.name));
        let missing: Vec<_> = missing.map(|crd| crd.spec.names.kind.clone()).collect();
        Ok(match missing.is_empty() {
            true => (CheckOutcome::Ok, format!("all {} are established", own.len())),
            false => (CheckOutcome::Warning, format!("missing, so not served: {}", few(&missing))),
        })
    }

    async fn managers(&self) -> Finding {
        let Some(deployment) = self.session.api.find(&self.session.manager.deployment_path()).await? else {
            return Ok((
                CheckOutcome::Warning,
                format!("no Deployment in {}; any manager runs elsewhere", self.cluster.namespace),
            ));
        };
        let (ready, wanted) =
            (number(&deployment, "/status/readyReplicas"), number(&deployment, "/spec/replicas"));
        Ok(match ready {
            0 => (CheckOutcome::Failed, format!("none of {wanted} is ready")),
            1 if wanted == 1 => {
                (CheckOutcome::Warning, "one replica, so admission fails while it restarts".into())
            }
            _ => (
                if ready < wanted { CheckOutcome::Warning } else { CheckOutcome::Ok },
                format!("{ready} of {wanted} are ready"),
            ),
        })
    }

    /// Checks the Lease by waiting for a renewal, since this machine's clock may differ from the leader's.
    async fn lease(&self) -> Finding {
        let (api, path) = (&self.session.api, self.session.manager.lease_path());
        let first = api.find(&path).await?.context("there is none, so no manager has ever led")?;
        ensure!(
            !text(&first, "/spec/holderIdentity").is_empty(),
            "no manager holds it, so nothing is reconciled"
        );
        let seconds = number(&first, "/spec/leaseDurationSeconds").clamp(1, 60).unsigned_abs();
        let renewed = async || Ok(Some(api.get(&path).await?).filter(|lease| lease["spec"] != first["spec"]));
        let lease = Poll::new(Duration::from_secs(seconds)).until("its holder to renew it", renewed).await?;
        let holder = text(&lease, "/spec/holderIdentity").split('_').next().unwrap_or_default();
        Ok(match Leader::of(&lease) {
            _ if holder.is_empty() => bail!("its holder has just given it up"),
            None => (CheckOutcome::Warning, format!("held by {holder}, which is not Refit")),
            Some(Leader { version, .. }) if version != env!("CARGO_PKG_VERSION") => (
                CheckOutcome::Warning,
                format!("held by {holder}, whose version {version} may plan unlike this plugin"),
            ),
            Some(Leader { version, .. }) => {
                (CheckOutcome::Ok, format!("held and renewed by {holder}, version {version}"))
            }
        })
    }

    async fn gates(&self) -> Finding {
        let Some(settings) = self.session.manager.read_settings(&self.session.api).await? else {
            return Ok((CheckOutcome::Unknown, "neither the Lease nor the Deployment tells them".into()));
        };
        let changed = settings.gates.iter().filter(|(gate, on)| *on != gate.is_on_by_default());
        let changed: Vec<_> = changed.map(|(gate, on)| format!("{gate}={on}")).collect();
        Ok((CheckOutcome::Ok, if changed.is_empty() { "the defaults".into() } else { changed.join(", ") }))
    }

    async fn webhooks(&self) -> Finding {
        let mut entries = 0;
        for (phase, which) in
            [("mutating", AdmissionPhase::Mutating), ("validating", AdmissionPhase::Validating)]
        {
            let found = self.session.api.find(&configuration_url(which)).await?;
            let found =
                found.with_context(|| format!("the {phase} configuration is missing; install the chart"))?;
            ensure!(
                !items(&found, "/webhooks").is_empty(),
                "no manager has filled the {phase} configuration"
            );
            entries += items(&found, "/webhooks").len();
        }
        Ok((CheckOutcome::Ok, format!("{entries} entries are registered")))
    }

    /// A dry run goes through both webhooks, and at a version that is not stored also through conversion. A
    /// DaemonSet always has such a version, unlike a CloneSet.
    async fn admission(&self) -> Finding {
        let (api, labels) = (self.session.api.without_warnings(), json!({"app": "refit-doctor"}));
        let template =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}});
        let dry_run = async |resource: Resource| {
            let set = json!({
                "apiVersion": resource.api_version(),
                "kind": resource.kind,
                "metadata": {"generateName": "refit-doctor-"},
                "spec": {"selector": {"matchLabels": labels}, "template": template},
            });
            api.create(&format!("{}?dryRun=All", resource.collection_path(&api.namespace)), &set).await
        };
        if dry_run(SupportedKind::CloneSet.resource()).await?["spec"]["revisionHistoryLimit"].is_null() {
            return Ok((CheckOutcome::Warning, "a dry run of a CloneSet reached no webhook".into()));
        }
        dry_run(Resource { version: "v1alpha1", ..SupportedKind::DaemonSet.resource() }).await?;
        Ok((CheckOutcome::Ok, "dry runs of a CloneSet and a DaemonSet were admitted and converted".into()))
    }

    async fn certificates(&self) -> Finding {
        let api = &self.session.api;
        let registered = api.find(&configuration_url(AdmissionPhase::Validating)).await?.unwrap_or_default();
        // An old authority stays in the bundle for a while, beside its successor.
        let authority = expiries(text(&registered, "/webhooks/0/clientConfig/caBundle")).into_iter().max();
        let authority = authority.context("no authority is registered")?;
        let secret =
            api.get(&Resource::SECRETS.object_path(&self.cluster.namespace, "kruise-webhook-certs")).await;
        let serving =
            secret.ok().and_then(|secret| expiries(text(&secret, "/data/tls.crt")).first().copied());
        Ok(match serving {
            Some(serving) if serving < authority => {
                judge_expiry("the serving certificate", serving, refit_runtime::now())
            }
            _ => judge_expiry("the authority", authority, refit_runtime::now()),
        })
    }

    async fn rollouts(&self) -> Finding {
        Ok(match held::find(&self.cluster).await? {
            Some(held) => (CheckOutcome::Warning, format!("an uninstall would stop: {held}")),
            None => (CheckOutcome::Ok, "no policy holds a revision back".into()),
        })
    }

    async fn daemons(&self) -> Finding {
        let Session { api, manager, .. } = self.session;
        if manager.read_settings(api).await?.is_some_and(|settings| !settings.gates.is_on(Gate::KruiseDaemon))
        {
            return Ok((CheckOutcome::Ok, "not needed, since KruiseDaemon is off".into()));
        }
        let lost = "restarts, image pulls and env from metadata";
        let Some(set) = api.find(&DAEMON_SETS.object_path(&self.cluster.namespace, "kruise-daemon")).await?
        else {
            return Ok((
                CheckOutcome::Warning,
                format!("no DaemonSet kruise-daemon; {lost} need the node daemon"),
            ));
        };
        let (ready, wanted) =
            (number(&set, "/status/numberReady"), number(&set, "/status/desiredNumberScheduled"));
        Ok(match ready {
            _ if ready >= wanted => (CheckOutcome::Ok, format!("{ready} of {wanted} are ready")),
            0 => (CheckOutcome::Failed, format!("none of {wanted} is ready, so {lost} do not work")),
            _ => (
                CheckOutcome::Warning,
                format!("{ready} of {wanted} are ready; {lost} do not work on the other nodes"),
            ),
        })
    }
}

/// Returns when each certificate of a PEM file in base64 expires.
fn expiries(encoded: &str) -> Vec<Time> {
    let file = BASE64_STANDARD.decode(encoded).unwrap_or_default();
    let expiry = |pem: Pem| Some(Time::from_seconds(pem.parse_x509().ok()?.validity().not_after.timestamp()));
    Pem::iter_from_buffer(&file).map_while(Result::ok).filter_map(expiry).collect()
}

fn judge_expiry(what: &str, expiry: Time, now: Time) -> (CheckOutcome, String) {
    match (expiry.millis() - now.millis()).div_euclid(24 * 3600 * 1000) {
        ..0 => (CheckOutcome::Failed, format!("{what} expired at {expiry}")),
        days @ ..RENEWAL_DAYS => {
            (CheckOutcome::Warning, format!("{what} expires in {}", counted(days as usize, "day")))
        }
        _ => (CheckOutcome::Ok, format!("{what} is valid until {expiry}")),
    }
}

impl CommandResult for Diagnosis {
    fn lines(&self) -> Vec<Line> {
        let row = |check: &DoctorCheck| {
            let verdict = match check.result {
                CheckOutcome::Ok => line(Tone::Good, "ok"),
                CheckOutcome::Warning => line(Tone::Busy, "warning"),
                CheckOutcome::Failed => line(Tone::Bad, "FAILED"),
                CheckOutcome::Unknown => line(Tone::Dim, "unknown"),
            };
            vec![verdict, line(Tone::Bold, check.name), plain(&check.message)]
        };
        table(self.checks.iter().map(row).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_a_warning_for_its_last_month_and_then_a_failure() {
        let verdict = |hours: i64| judge_expiry("it", Time::from_seconds(hours * 3600), Time::default()).0;
        assert_eq!(
            [-1, 1, 29 * 24, 31 * 24].map(verdict),
            [CheckOutcome::Failed, CheckOutcome::Warning, CheckOutcome::Warning, CheckOutcome::Ok]
        );
    }
}
