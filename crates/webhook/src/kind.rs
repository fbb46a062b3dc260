//! Admission for one of Refit's own kinds.

use std::sync::Arc;

use refit_api::{Findings, Gate, Gates, Kind, refuse_other_versions_fields};
use refit_cache::Resource;
use serde_json::Value;

use crate::{AdmissionOperation, AdmissionPhase, Entry, Request, Verdict, Webhooks, field_validation};

/// The rules of a kind that need more than the object, such as a look at the cluster.
///
/// Objects arrive in the version that the user sent. An error means that the check could not be made, and
/// refuses the request with 500.
pub trait Checks: Send + Sync + 'static {
    /// Runs after the kind's defaults.
    fn mutate(
        &self,
        _request: &Request,
        _object: &mut Value,
    ) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Runs after the kind's validation, even if that found errors, so that the user sees all at once.
    fn validate(&self, _request: &Request) -> impl Future<Output = anyhow::Result<Findings>> + Send {
        async { Ok(Findings::default()) }
    }

    /// Runs last, if the request is about to be admitted and is no dry run.
    fn prepare(&self, _request: &Request) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Ok(()) }
    }

    /// Judges a deletion. This is called only if some entry sends deletions to the kind's path.
    fn judge_deletion(&self, _request: &Request) -> Verdict {
        Verdict::Allow
    }
}

/// The unit type serves a kind that has no further rules.
impl Checks for () {}

impl Webhooks {
    /// Defaults, validates and converts `K`.
    pub fn add_kind<K: Kind>(&mut self, checks: impl Checks) {
        self.serve_kind::<K>(checks);
        for phase in [AdmissionPhase::Mutating, AdmissionPhase::Validating] {
            self.add_entry(write_entry::<K>(phase));
        }
    }

    /// Admits new objects of a kind whose gate is off, and warns that nothing acts on them yet.
    pub fn warn_of_creation<K: Kind>(&mut self, gate: Gate) {
        let mut findings = Findings::default();
        findings.warn_unless_on("spec", gate, &self.gates);
        let path = format!("/warn-of-{}", K::PLURAL);
        self.mount([path.clone()], move |_| std::future::ready(Ok(Verdict::Judged(findings.clone()))));
        let entry = Entry::new(AdmissionPhase::Validating, format!("{}-off.refit.dev", K::PLURAL), path);
        let entry = entry.on(&["CREATE"], K::GROUP, K::VERSIONS, K::PLURAL);
        self.add_entry(Entry { ignore_failure: true, ..entry });
    }

    /// Refuses new objects of a kind whose gate is off, because nothing would act on them. The message also names the
    /// gates that keep `gate` off.
    pub fn refuse_creation<K: Kind>(&mut self, gate: Gate) {
        self.refuse_while_off::<K>(gate, &["CREATE"]);
    }

    /// Like [`Webhooks::refuse_creation`], and also refuses new specs. Nothing checks their authors' rights now, and
    /// they would be acted on once the gate is turned on.
    pub fn refuse_new_specs<K: Kind>(&mut self, gate: Gate) {
        self.refuse_while_off::<K>(gate, &["CREATE", "UPDATE"]);
    }

    fn refuse_while_off<K: Kind>(&mut self, gate: Gate, operations: &[&str]) {
        let refuses_updates = operations.contains(&"UPDATE");
        let forces_off = |other: &Gate| {
            Gates::parse(&[format!("{gate}=true,{other}=false")]).is_ok_and(|gates| !gates.is_on(gate))
        };
        let others_off = Gate::all().filter(|other| *other != gate && !self.gates.is_on(*other));
        let needs: String = others_off.filter(forces_off).map(|other| format!(" and {other}=true")).collect();
        let message =
            format!("{} is turned off: start the manager with the feature gate {gate}=true{needs}", K::KIND);
        self.mount(paths::<K>("validate"), move |request| {
            let refusal = Verdict::Refuse { code: 403, reason: "Forbidden", message: message.clone() };
            let is_refused = match request.operation {
                AdmissionOperation::Create => true,
                AdmissionOperation::Update => {
                    // A field that only the other API version has travels in this annotation.
                    let hidden = "/metadata/annotations/refit.dev~1other-version";
                    refuses_updates && (request.changes("/spec") || request.changes(hidden))
                }
                _ => false,
            };
            std::future::ready(Ok(if is_refused { refusal } else { Verdict::Allow }))
        });
        self.add_entry(entry::<K>(AdmissionPhase::Validating, "", operations));
    }

    pub(crate) fn serve_kind<K: Kind>(&mut self, checks: impl Checks) {
        let (gates, mutating) = (self.gates, Arc::new(checks));
        let validating = mutating.clone();
        self.mount(paths::<K>("mutate"), move |request| mutate::<K>(request, gates, mutating.clone()));
        self.mount(paths::<K>("validate"), move |request| validate::<K>(request, gates, validating.clone()));
        self.add_conversion::<K>();
    }
}

pub(crate) fn write_entry<K: Kind>(phase: AdmissionPhase) -> Entry {
    entry::<K>(phase, "", &["CREATE", "UPDATE"])
}

pub(crate) fn entry<K: Kind>(phase: AdmissionPhase, name_suffix: &str, operations: &[&str]) -> Entry {
    let (initial, verb) = if phase == AdmissionPhase::Mutating { ('m', "mutate") } else { ('v', "validate") };
    let name = format!("{initial}{}{name_suffix}.kb.io", K::KIND.to_lowercase());
    let [path, _] = paths::<K>(verb);
    Entry::new(phase, name, path).on(operations, K::GROUP, K::VERSIONS, K::PLURAL)
}

fn paths<K: Kind>(verb: &str) -> [String; 2] {
    paths_of(Resource::of::<K>(), verb)
}

/// Returns the current path, and the path that configurations left by older OpenKruise releases still call.
pub(crate) fn paths_of(resource: Resource, verb: &str) -> [String; 2] {
    let (group, kind) = (resource.group.replace('.', "-"), resource.kind.to_lowercase());
    [format!("/{verb}-{group}-{kind}"), format!("/{verb}-{group}-v1alpha1-{kind}")]
}

async fn mutate<K: Kind>(
    request: Arc<Request>,
    gates: Gates,
    checks: Arc<impl Checks>,
) -> anyhow::Result<Verdict> {
    if !request.object.is_object() || only_winds_down(&request) {
        return Ok(Verdict::Allow);
    }
    let mut object = request.object.clone();
    K::apply_defaults(&mut object, request.old_object.as_ref(), &gates);
    checks.mutate(&request, &mut object).await?;
    Ok(Verdict::Mutate(object))
}

async fn validate<K: Kind>(
    request: Arc<Request>,
    gates: Gates,
    checks: Arc<impl Checks>,
) -> anyhow::Result<Verdict> {
    if request.operation == AdmissionOperation::Delete {
        return Ok(checks.judge_deletion(&request));
    }
    if only_winds_down(&request) {
        return Ok(Verdict::Allow);
    }
    let mut findings = K::validate(&request.object, request.old_object.as_ref(), &gates);
    refuse_other_versions_fields::<K>(&request.object, request.old_object.as_ref(), &mut findings);
    match checks.validate(&request).await {
        Ok(mut more) => {
            more.errors.retain(|error| findings.errors.iter().all(|known| known.path != error.path));
            findings.errors.append(&mut more.errors);
            findings.warnings.append(&mut more.warnings);
        }
        Err(error) if findings.errors.is_empty() => return Err(error),
        Err(_) => {}
    }
    field_validation::apply(&request, &mut findings);
    if findings.errors.is_empty() && !request.dry_run {
        checks.prepare(&request).await?;
    }
    Ok(Verdict::Judged(findings))
}

/// Finalizers must be removable even from an object that today's rules would refuse.
fn only_winds_down(request: &Request) -> bool {
    request.is_terminating() && !request.changes("/spec")
}

#[cfg(test)]
mod tests {
    use refit_api::images::ImagePullJob;
    use serde_json::json;

    use super::*;
    use crate::review::tests::request;

    #[tokio::test]
    async fn no_spec_gets_past_the_check_of_its_author_while_the_gate_is_off() {
        let mut webhooks = Webhooks::new(Gates::default());
        webhooks.refuse_new_specs::<ImagePullJob>(Gate::ImagePullJobGate);
        let handler = &webhooks.handlers["/validate-apps-kruise-io-imagepulljob"];
        let old = json!({"spec": {"image": "a"}});
        for (new, is_allowed) in [
            (json!({"spec": {"image": "b"}}), false),
            (
                json!({"metadata": {"annotations": {"refit.dev/other-version": "{}"}}, "spec": {"image": "a"}}),
                false,
            ),
            (json!({"metadata": {"labels": {"a": "b"}}, "spec": {"image": "a"}}), true),
        ] {
            let verdict = handler(Arc::new(request("UPDATE", new, old.clone()))).await.unwrap();
            assert_eq!(verdict == Verdict::Allow, is_allowed);
        }
    }

    #[tokio::test]
    async fn a_refusal_names_every_gate_that_has_to_be_turned_on() {
        for (gates, advice) in [
            ("PodWebhook=false", "gate ImagePullJobGate=true"),
            ("KruiseDaemon=false", "gate ImagePullJobGate=true and KruiseDaemon=true"),
        ] {
            let mut webhooks = Webhooks::new(Gates::parse(&[gates.into()]).unwrap());
            webhooks.refuse_creation::<ImagePullJob>(Gate::ImagePullJobGate);
            let handler = &webhooks.handlers["/validate-apps-kruise-io-imagepulljob"];
            let verdict = handler(Arc::new(request("CREATE", json!({}), Value::Null))).await.unwrap();
            assert!(
                matches!(&verdict, Verdict::Refuse { message, .. } if message.ends_with(advice)),
                "{verdict:?}"
            );
        }
    }
}
