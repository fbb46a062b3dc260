//! The admission rules of a StatefulSet that need the cluster.

use anyhow::Context as _;
use refit_api::json::items;
use refit_api::statefulset::{self, StatefulSet};
use refit_api::{Findings, Gate, Kind};
use refit_cache::{Custom, Pvc, PvcSpec, Revision, StorageClass, Store, Text, View};
use refit_rollout::native;
use refit_runtime::Context;
use refit_webhook::{AdmissionOperation, AdmissionPhase, Checks, Entry, Request, Verdict, Webhooks};
use serde_json::Value;

use crate::controller::{STATEFUL_SETS, owned_by};
use crate::names;

pub(crate) fn register(context: &Context, webhooks: &mut Webhooks) {
    webhooks.add_workload::<StatefulSet>(context, Rules { context: context.clone() });
    if context.gates.is_on(Gate::StatefulSetAutoDeletePVC) {
        let entry = Entry::new(
            AdmissionPhase::Validating,
            "vstatefulset-claims.kb.io",
            "/validate-apps-kruise-io-statefulset",
        );
        let entry = entry.on(&["DELETE"], StatefulSet::GROUP, StatefulSet::VERSIONS, StatefulSet::PLURAL);
        // An outage must not keep sets and their namespaces from being deleted.
        webhooks.add_entry(Entry { ignore_failure: true, ..entry });
    }
}

struct Rules {
    context: Context,
}

impl Checks for Rules {
    /// A set that takes over from a native StatefulSet gets the native set's pull policies. Otherwise its pods would
    /// be restarted.
    async fn mutate(&self, request: &Request, object: &mut Value) -> anyhow::Result<()> {
        if request.operation != AdmissionOperation::Create || request.name.is_empty() {
            return Ok(());
        }
        let revisions = self.filled::<Revision>().await;
        let revisions =
            revisions.with_prefix(&request.namespace.as_str().into(), &format!("{}-", request.name));
        let mut adoptable: Vec<_> = revisions
            .iter()
            .filter(|revision| {
                revision.meta.name.rsplit_once('-').is_some_and(|(set, _)| set == request.name)
            })
            .filter(|revision| {
                revision.meta.controller().is_none_or(|by| by.is(&native::counterpart(STATEFUL_SETS)))
            })
            .collect();
        adoptable.sort_by_key(|revision| revision.number);
        let mut manifest = request.object.clone();
        for revision in adoptable.iter().rev() {
            // The cache has no template of a revision that the native set still controls.
            let template = if revision.meta.controller().is_none() {
                revision.template.clone()
            } else {
                let json = self.context.cache.read(&Revision::RESOURCE, &revision.meta.key()).await;
                let json = json.context("cannot read a revision of the native StatefulSet")?;
                json.as_deref().and_then(Revision::template_in)
            };
            if template.is_some_and(|it| statefulset::adopt_pull_policies(&mut manifest, &it.to_value())) {
                StatefulSet::apply_defaults(&mut manifest, None, &self.context.gates);
                *object = manifest;
                break;
            }
        }
        Ok(())
    }

    async fn validate(&self, request: &Request) -> anyhow::Result<Findings> {
        let mut findings = Findings::default();
        if request.changes("/spec") {
            let warning = native::warning(&self.context, STATEFUL_SETS, &request.namespace, &request.name);
            findings.warnings.extend(warning.await);
        }
        let grows = stored(&request.object)
            .is_ok_and(|set| set.spec.is_ok_and(|it| it.grows_claims(&self.context.gates)));
        if let Some(old) = request.old_object.as_ref().filter(|_| grows) {
            let (claims, classes) = (self.filled().await, self.filled().await);
            check_growth(request, old, &claims, &classes, &mut findings);
        }
        Ok(findings)
    }

    /// Refuses a deletion right after `whenDeleted` became `Retain`, while the garbage collector would still delete
    /// the claims.
    fn judge_deletion(&self, request: &Request) -> Verdict {
        let Some(Ok(set)) = request.old_object.as_ref().map(stored) else { return Verdict::Allow };
        let Ok(spec) = &set.spec else { return Verdict::Allow };
        if spec.retention_in_force(&self.context.gates).is_none_or(|policy| policy.delete_when_deleted) {
            return Verdict::Allow;
        }
        let claims = self.context.cache.store();
        let would_be_deleted = |claim: &Pvc| {
            !claim.meta.terminating && names::claim_parts(&set.meta.name, &claim.meta.name).is_some()
        };
        owned_by(&claims, &set.meta).find(|claim| would_be_deleted(claim)).map_or(Verdict::Allow, |claim| {
            let message = format!(
                "whenDeleted is Retain, but claim {} would still be deleted with StatefulSet {:?}; try again in a moment",
                claim.meta.name, set.meta.name
            );
            Verdict::Refuse { code: 409, reason: "Conflict", message }
        })
    }
}

impl Rules {
    async fn filled<V: View>(&self) -> Store<V> {
        let store = self.context.cache.store();
        self.context.cache.filled(&V::RESOURCE).await;
        store
    }
}

/// Decodes the object in its storage version, whichever API version it was sent in.
fn stored(object: &Value) -> anyhow::Result<Custom<StatefulSet>> {
    let object = StatefulSet::convert(object.clone(), StatefulSet::STORED_VERSION)?;
    Custom::decode(&object.to_string()).context("cannot read the StatefulSet")
}

/// Refuses a larger size that the class of an existing claim would never grant.
fn check_growth(
    request: &Request,
    old: &Value,
    claims: &Store<Pvc>,
    classes: &Store<StorageClass>,
    findings: &mut Findings,
) {
    fn templates(set: &Value) -> impl Iterator<Item = &Value> {
        items(&set["spec"]["volumeClaimTemplates"]).iter()
    }
    let can_grow = |claim: &Pvc| {
        let class = claim.spec.class.as_ref().and_then(|name| classes.get(&Text::default(), name));
        class.is_some_and(|class| class.allows_expansion)
    };
    for (index, template) in templates(&request.object).enumerate() {
        let (name, size) = (names::template_name(template), PvcSpec::of_template(template).request);
        let before = templates(old).find(|old| names::template_name(old) == name);
        if before.is_none_or(|before| PvcSpec::of_template(before).request >= size) {
            continue;
        }
        let made =
            claims.with_prefix(&request.namespace.as_str().into(), &format!("{name}-{}-", request.name));
        let stuck = made.iter().find(|claim| {
            names::claim_parts(&request.name, &claim.meta.name).is_some_and(|(template, _)| template == name)
                && claim.capacity.is_some()
                && claim.spec.request < size
                && !can_grow(claim)
        });
        if let Some(claim) = stuck {
            let class = claim.spec.class.as_deref().unwrap_or_default();
            findings.error(
                format_args!("spec.volumeClaimTemplates[{index}].spec.resources.requests.storage"),
                format_args!(
                    "claim {} cannot grow: its class {class:?} does not allow expansion",
                    claim.meta.name
                ),
            );
        }
    }
}
