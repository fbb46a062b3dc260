//! Turns an edited size into a request, and gives new claims the accepted size. No handler has side effects.

pub(crate) mod cloneset;

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::MatchCondition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelectorRequirement;
use refit_api::cloneset::CloneSet;
use refit_api::statefulset::StatefulSet;
use refit_api::volumeresize::{
    ENABLED, FOLLOWS_MANIFEST, NAMESPACE_LABEL, REQUEST, REQUESTED_STORAGE, SetKind, Sizes, VolumeResize,
};
use refit_api::{Findings, Gate, Gates, Kind, Quantity};
use refit_cache::{Pvc, Text, View};
use refit_runtime::Context;
use refit_webhook::{AdmissionPhase, Checks, Entry, Request, Verdict, Webhooks};
use serde_json::Value;

use crate::manifest::{self, LAST_APPLIED};
use crate::snapshot::ResizeObject;
use crate::snapshot::set::{TargetSet, claim_prefix, ordinal_after};
use crate::stores::{ResizeStores, set_name};

const SETS_PATH: &str = "/mutate-statefulset-sizes";
const CLONESETS_PATH: &str = "/mutate-cloneset-sizes";
const CLAIMS_PATH: &str = "/mutate-claim-size";
const WARNING_PATH: &str = "/validate-statefulset-sizes";
const TEMPLATES_CHANGE: &str = "has(object.spec.volumeClaimTemplates) && has(oldObject.spec.volumeClaimTemplates) \
    && object.spec.volumeClaimTemplates != oldObject.spec.volumeClaimTemplates";

pub(crate) fn register(stores: &ResizeStores, webhooks: &mut Webhooks) {
    webhooks.add_kind::<VolumeResize>(stores.clone());
    let (for_sets, for_claims) = (stores.clone(), stores.clone());
    webhooks.mount([SETS_PATH], move |request| admit_set(for_sets.clone(), request));
    webhooks.mount([CLAIMS_PATH], move |request| admit_claim(for_claims.clone(), request));
    set_entries().into_iter().for_each(|entry| webhooks.add_entry(entry));
    if stores.clonesets.is_some() {
        webhooks.mount([CLONESETS_PATH], |request| {
            let verdict = request.old_object.as_ref().map(|old| cloneset::record_edit(old, &request.object));
            std::future::ready(Ok(verdict.unwrap_or(Verdict::Allow)))
        });
        webhooks.add_entry(cloneset_entry());
    }

    let (resizes, changed) = (stores.resizes.clone(), webhooks.change_signal());
    resizes.subscribe(move |old, new| {
        if old.is_none() || new.is_none() {
            changed.notify_one();
        }
    });
    webhooks.add_entries(move || {
        let namespaces: BTreeSet<_> = resizes.all().iter().map(|it| it.meta.namespace.to_string()).collect();
        let entry = Entry::new(AdmissionPhase::Mutating, "claim-size.refit.dev", CLAIMS_PATH);
        // A claim that is missed is grown once it is bound.
        let entry =
            Entry { ignore_failure: true, ..entry.on(&["CREATE"], "", &["v1"], Pvc::RESOURCE.plural) };
        let is_needed = !namespaces.is_empty();
        is_needed
            .then(|| in_namespaces(entry, "kubernetes.io/metadata.name", "In", namespaces))
            .into_iter()
            .collect()
    });
}

impl Checks for ResizeStores {
    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        if let Some(old) = &request.old_object
            && let Ok(resize) = VolumeResize::resolve(&request.object)
            && let Some(set) =
                self.set(&request.namespace.as_str().into(), (resize.set_kind, &resize.set_name))
        {
            check_follows_manifest(old, &request.object, &set, &mut findings);
        }
        Ok(findings)
    }
}

/// Refuses sizes that the controller would put back at once.
pub(crate) fn check_follows_manifest(old: &Value, new: &Value, set: &TargetSet, findings: &mut Findings) {
    let [Ok(before), Ok(after)] = [old, new].map(VolumeResize::resolve) else { return };
    let agrees = after.sizes.iter().all(|(template, size)| set.manifest_size(template) == Some(*size))
        && set.requested().keys().all(|template| after.sizes.contains_key(template));
    if after.sizes != before.sizes && !agrees && !new["metadata"]["labels"][FOLLOWS_MANIFEST].is_null() {
        let advice = match after.set_kind {
            SetKind::StatefulSet => format!("change the size there, or remove the label {FOLLOWS_MANIFEST}"),
            SetKind::CloneSet => "change the size there".to_owned(),
        };
        findings.error(
            "spec.claims",
            format_args!("follows the manifest of {} {}; {advice}", after.set_kind.as_str(), after.set_name),
        );
    }
}

/// Warns whoever raises a size in an Advanced StatefulSet to no effect on its claims, whatever the gate.
pub(crate) fn warn_of_idle_size_edits(context: &Context, webhooks: &mut Webhooks) {
    let gates = context.gates;
    webhooks.mount([WARNING_PATH], move |request| {
        let warning = request.old_object.as_ref().and_then(|old| idle_edit(old, &request.object, &gates));
        std::future::ready(Ok(Verdict::Judged(Findings {
            errors: vec![],
            warnings: warning.into_iter().collect(),
        })))
    });
    let entry = Entry::new(AdmissionPhase::Validating, "size-edit.refit.dev", WARNING_PATH);
    let entry = Entry { ignore_failure: true, ..only_if(on_advanced(entry, "UPDATE"), TEMPLATES_CHANGE) };
    webhooks.add_entry(match gates.is_on(Gate::VolumeResize) {
        true => in_namespaces(entry, NAMESPACE_LABEL, "NotIn", [ENABLED.to_owned()]),
        false => entry,
    });
}

fn set_entries() -> [Entry; 3] {
    let entry = |name: &str, operation: &str| {
        let entry = Entry::new(AdmissionPhase::Mutating, format!("{name}.refit.dev"), SETS_PATH);
        let entry =
            on_advanced(entry.on(&[operation], "apps", &["v1"], TargetSet::RESOURCE.plural), operation);
        in_namespaces(entry, NAMESPACE_LABEL, "In", [ENABLED.to_owned()])
    };
    let has_request =
        format!("has(object.metadata.annotations) && '{REQUESTED_STORAGE}' in object.metadata.annotations");
    [
        // This entry fails closed, because Kubernetes' own refusal of the edit makes some operators delete every
        // pod.
        only_if(entry("size-edit", "UPDATE"), TEMPLATES_CHANGE),
        Entry { ignore_failure: true, ..only_if(entry("size-undo", "UPDATE"), &has_request) },
        Entry { ignore_failure: true, ..entry("size-of-new-set", "CREATE") },
    ]
}

/// This entry fails closed, because a rollout may delete the claims of a set whose edit was not recorded.
fn cloneset_entry() -> Entry {
    let entry = Entry::new(AdmissionPhase::Mutating, "cloneset-size-edit.refit.dev", CLONESETS_PATH);
    let entry = entry.on(&["UPDATE"], CloneSet::GROUP, &[CloneSet::STORED_VERSION], CloneSet::PLURAL);
    let had_request = format!(
        "has(oldObject.metadata.annotations) && '{REQUESTED_STORAGE}' in oldObject.metadata.annotations"
    );
    let entry = only_if(entry, &format!("({TEMPLATES_CHANGE}) || ({had_request})"));
    in_namespaces(entry, NAMESPACE_LABEL, "In", [ENABLED.to_owned()])
}

fn on_advanced(entry: Entry, operation: &str) -> Entry {
    entry.on(&[operation], StatefulSet::GROUP, &[StatefulSet::STORED_VERSION], StatefulSet::PLURAL)
}

fn only_if(mut entry: Entry, expression: &str) -> Entry {
    entry.match_conditions.push(MatchCondition { name: "sizes".into(), expression: expression.into() });
    entry
}

fn in_namespaces(
    mut entry: Entry,
    label: &str,
    operator: &str,
    values: impl IntoIterator<Item = String>,
) -> Entry {
    let values = Some(values.into_iter().collect());
    let requirement = LabelSelectorRequirement { key: label.into(), operator: operator.into(), values };
    entry.namespace_selector.match_expressions = Some(vec![requirement]);
    entry
}

async fn admit_set(stores: ResizeStores, request: Arc<Request>) -> anyhow::Result<Verdict> {
    if let Some(old) = &request.old_object {
        return Ok(record_edit(old, &request.object, &stores.context.gates));
    }
    // Some owners change a size by deleting the set and creating it again, over the claims that are left.
    stores.context.cache.filled(&Pvc::RESOURCE).await;
    let mut sizes = manifest::sizes(&request.object);
    sizes.retain(|template, size| {
        let prefix = claim_prefix(template, &request.name);
        let claims = stores.claims_of(&request.namespace.as_str().into(), template, &request.name);
        claims.iter().any(|it| it.spec.request < *size && ordinal_after(&prefix, &it.meta.name).is_some())
    });
    if sizes.is_empty() || grows_its_own_claims(&request.object, &stores.context.gates) {
        return Ok(Verdict::Allow);
    }
    let mut set = request.object.clone();
    manifest::set_requested(&mut set, &sizes);
    Ok(announce(set, &sizes))
}

/// Notes edited sizes in the annotation. A native set gets its stored sizes back, so the update is accepted unless
/// its claim templates differ in something else.
pub(crate) fn record_edit(old: &Value, new: &Value, gates: &Gates) -> Verdict {
    let (edited, mut requested, mut set) =
        (manifest::edited(old, new), manifest::requested(new), new.clone());
    if grows_its_own_claims(new, gates) {
        manifest::set_requested(&mut set, &Sizes::new());
        return Verdict::Mutate(set);
    }
    // Going back to the stored size changes no template, so only kubectl's last-applied annotation shows it.
    let applied = manifest::annotation(new, LAST_APPLIED)
        .filter(|it| Some(*it) != manifest::annotation(old, LAST_APPLIED));
    let applied = applied.and_then(|it| serde_json::from_str(it).ok()).map(|it| manifest::sizes(&it));
    let stored = manifest::sizes(old);
    if is_native(new) {
        requested
            .retain(|name, _| applied.as_ref().is_none_or(|applied| applied.get(name) != stored.get(name)));
    }
    requested.extend(edited.clone());
    if requested != manifest::requested(new) {
        manifest::set_requested(&mut set, &requested);
    }
    if edited.is_empty() {
        return Verdict::Mutate(set);
    }
    if is_native(new) {
        manifest::set_sizes(&mut set, &stored);
    }
    announce(set, &edited)
}

fn announce(set: Value, sizes: &Sizes) -> Verdict {
    let sizes: Vec<_> = sizes.iter().map(|(template, size)| format!("{template} to {size}")).collect();
    let warning = format!(
        "Refit takes this as a request to grow the claims of {}; see whether it can with: kubectl get volumeresizes",
        sizes.join(" and ")
    );
    Verdict::MutateAndWarn(set, warning)
}

fn is_native(set: &Value) -> bool {
    set["apiVersion"] == "apps/v1"
}

fn grows_its_own_claims(set: &Value, gates: &Gates) -> bool {
    !is_native(set)
        && StatefulSet::resolve(set).is_ok_and(|set| set.grows_claims(gates) && !set.update.on_delete)
}

pub(crate) fn idle_edit(old: &Value, new: &Value, gates: &Gates) -> Option<String> {
    let before = manifest::sizes(old);
    let (template, _) =
        manifest::edited(old, new).into_iter().find(|(name, size)| before.get(name) < Some(size))?;
    let gate =
        if gates.is_on(Gate::VolumeResize) { "" } else { "turn on Refit's feature gate VolumeResize, and " };
    (!grows_its_own_claims(new, gates)).then(|| {
        format!(
            "the new size of {template} grows no existing claim; to grow them, {gate}create a VolumeResize, \
             or label the namespace {NAMESPACE_LABEL}={ENABLED} before such an edit"
        )
    })
}

async fn admit_claim(stores: ResizeStores, request: Arc<Request>) -> anyhow::Result<Verdict> {
    let namespace = Text::from(request.namespace.as_str());
    let claim = Pvc::decode(&request.object.to_string())?;
    let accepted = stores.resizes.in_namespace(&namespace).into_iter().filter_map(|resize| {
        let set = stores.set(&namespace, set_name(&resize)?);
        accepted_size(&resize, &claim).filter(|_| set.is_none_or(|set| set.would_label(&claim.meta.labels)))
    });
    Ok(accepted
        .max()
        .and_then(|size| enlarged(&request.object, size))
        .map_or(Verdict::Allow, Verdict::Mutate))
}

fn accepted_size(resize: &ResizeObject, claim: &Pvc) -> Option<Quantity> {
    // A CloneSet's template has the new size already.
    let (SetKind::StatefulSet, set) = set_name(resize)? else { return None };
    let is_its_template =
        |template: &str| ordinal_after(&claim_prefix(template, set), &claim.meta.name).is_some();
    resize.status.accepted_sizes.iter().find(|(template, _)| is_its_template(template))?.1.parse().ok()
}

/// Returns the claim at the given size, or `None` if it is large enough or its size is tied to a source, a volume
/// or a limit.
pub(crate) fn enlarged(claim: &Value, size: Quantity) -> Option<Value> {
    let spec = &claim["spec"];
    let is_tied =
        ["dataSource", "dataSourceRef", "selector", "volumeName"].iter().any(|it| !spec[it].is_null())
            || Quantity::from_json(&spec["resources"]["limits"]["storage"]).is_some_and(|limit| limit < size);
    let mut claim = claim.clone();
    let request = claim.pointer_mut(REQUEST).filter(|it| !is_tied && Quantity::from_json(it) < Some(size))?;
    *request = size.to_string().into();
    Some(claim)
}
