//! Gives new pods their subset, and notes the deletions that may free a place.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use refit_api::Findings;
use refit_api::workloadspread::{MEMBERSHIP, Membership, WorkloadSpread};
use refit_cache::{Key, Meta, Pod, Store, Text, View};
use refit_owners::Freshness;
use refit_runtime::Context;
use refit_webhook::pods::{self, Cover, PodHook, PodOperation, Reservations};
use refit_webhook::{Request, Verdict, Webhooks};

use crate::admission::reservations::{ChosenSubset, SubsetLedger, SubsetRequest};
use crate::allow_list::AllowListCache;
use crate::inject::inject;
use crate::membership::{Spread, in_force, membership, revision_of};
use crate::workloads::leads_to;

const JOIN_PATH: &str = "/mutate-pod-workloadspread";
const LEAVE_PATH: &str = "/validate-pod-workloadspread";
/// A deletion goes ahead unrecorded after this long. Its replacement may then join a later subset.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(3);

struct SpreadPodAdmission {
    context: Context,
    spreads: Store<Spread>,
    pods: Store<Pod>,
    allow_lists: Arc<AllowListCache>,
    versioned_kinds: Vec<String>,
    reservations: Reservations<SubsetLedger>,
}

/// Mounts the handlers, and returns the hooks that lead to them.
pub(crate) fn mount(
    context: &Context,
    allow_lists: &Arc<AllowListCache>,
    versioned_kinds: Vec<String>,
    webhooks: &mut Webhooks,
) -> Vec<PodHook> {
    let joining = Arc::new(SpreadPodAdmission {
        context: context.clone(),
        spreads: context.cache.store(),
        pods: context.cache.store(),
        allow_lists: allow_lists.clone(),
        versioned_kinds,
        reservations: Reservations::new(
            context,
            SubsetLedger { context: context.clone(), allow_lists: allow_lists.clone() },
        ),
    });
    let leaving = joining.clone();
    webhooks.mount([JOIN_PATH], move |request| joining.clone().join(request));
    webhooks.mount([LEAVE_PATH], move |request| leaving.clone().leave(request));
    let is_member =
        format!("has(oldObject.metadata.annotations) && {MEMBERSHIP:?} in oldObject.metadata.annotations");
    let leave =
        |name, operation| PodHook::new(name, LEAVE_PATH, operation).ignoring_failure().with_side_effects();
    vec![
        PodHook::new("mpod-workloadspread.kb.io", JOIN_PATH, PodOperation::Create).with_side_effects(),
        leave("vpod-workloadspread.kb.io", PodOperation::Delete).only_if("member", &is_member),
        leave("vpodeviction-workloadspread.kb.io", PodOperation::Evict),
    ]
}

pub(crate) fn covers(namespace: &str, spread: &WorkloadSpread, operation: PodOperation) -> Vec<Cover> {
    let target = &spread.target;
    let has_limits = !target.has_ordinals() && spread.subsets.iter().any(|it| it.max_replicas.is_some());
    let cover = Cover::namespace(namespace).labelled(spread.selector.clone());
    let cover = cover.of_workload(&target.api_version, &target.kind, &target.name);
    (has_limits || operation == PodOperation::Create).then_some(cover).into_iter().collect()
}

impl SpreadPodAdmission {
    async fn join(self: Arc<Self>, request: Arc<Request>) -> Result<Verdict> {
        // A pod that cannot be decoded is refused by the API server's own validation.
        let pod = Pod::decode(&request.object.to_string()).ok();
        let Some(Pod { meta: pod, .. }) = pod.filter(|pod| pod.is_active() && !request.dry_run) else {
            return Ok(Verdict::Allow);
        };
        let Some((key, spread)) = self.spread_of(&request.namespace, &pod).await? else {
            return Ok(Verdict::Allow);
        };
        // During a takeover a pod passes both OpenKruise's entry and Refit's, and must take only one place.
        if membership(&pod, &key.name).is_some() {
            return Ok(Verdict::Allow);
        }
        let placeholder = (pod.name.is_empty() && !spread.target.has_ordinals()).then(uuid);
        let subset_request = match ordinal(&pod.name) {
            Some(ordinal) if spread.target.has_ordinals() => SubsetRequest::JoinByOrdinal(ordinal),
            None if spread.target.has_ordinals() => return Ok(Verdict::Allow),
            _ => SubsetRequest::Join {
                key: placeholder.clone().unwrap_or_else(|| pod.name.to_string()),
                revision: self.revision_of(&pod, &spread),
            },
        };
        let name = key.name.to_string();
        let chosen = self
            .reservations
            .reserve(key, subset_request)
            .await
            .with_context(|| format!("WorkloadSpread {name}"))?;
        let Some(chosen) = chosen else { return Ok(Verdict::Allow) };
        let Some(ChosenSubset { spread, position }) = chosen else {
            let warnings = vec![format!("no subset of WorkloadSpread {name} has room for this pod")];
            return Ok(Verdict::Judged(Findings { warnings, errors: Vec::new() }));
        };
        let subset = &spread.subsets[position];
        let uid = placeholder.filter(|_| subset.max_replicas.is_some()).unwrap_or_default();
        let membership = Membership { name, subset: subset.name.clone(), uid };
        let mut object = request.object.clone();
        inject(&mut object, &spread, position, &membership)
            .with_context(|| format!("WorkloadSpread {}: spec.subsets[{position}].patch", membership.name))?;
        Ok(Verdict::Mutate(object))
    }

    async fn spread_of(&self, namespace: &str, pod: &Meta) -> Result<Option<(Key, Arc<WorkloadSpread>)>> {
        if pod.controller().is_none() {
            return Ok(None);
        }
        match self.matching(&self.spreads.in_namespace(&namespace.into()), pod).await? {
            // A spread is in force as soon as it is created, which may be before this cache has it.
            None => self.matching(&pods::list_live(&self.context, namespace).await?, pod).await,
            found => Ok(found),
        }
    }

    async fn matching(&self, all: &[Arc<Spread>], pod: &Meta) -> Result<Option<(Key, Arc<WorkloadSpread>)>> {
        let mut failure = None;
        for object in all {
            let (Ok(spread), Some(controller)) = (&object.spec, pod.controller()) else { continue };
            if !pod.labels.matches(&spread.selector) {
                continue;
            }
            let is_target = async {
                let allowed = self.allow_lists.in_admission(&spread.target).await?;
                let mut owners =
                    self.context.owners.reader(&object.meta.namespace, Freshness::CachedIfPresent);
                owners.decide(|owners| leads_to(owners, &allowed, controller, &spread.target)).await
            };
            match is_target.await {
                Ok(true) if in_force(all, &spread.target).is_some_and(|it| Arc::ptr_eq(it, object)) => {
                    return Ok(Some((object.meta.key(), spread.clone())));
                }
                Ok(_) => {}
                Err(error) => failure = Some(error.context(format!("WorkloadSpread {}", object.meta.name))),
            }
        }
        failure.map_or(Ok(None), Err)
    }

    /// Records a deletion or an eviction. It always allows the request, because a spread is no reason to keep a
    /// pod.
    async fn leave(self: Arc<Self>, request: Arc<Request>) -> Result<Verdict> {
        let eviction_is_dry =
            request.object["deleteOptions"]["dryRun"].as_array().is_some_and(|it| !it.is_empty());
        if !request.dry_run && !eviction_is_dry {
            let recorded = tokio::time::timeout(LEAVE_TIMEOUT, self.record_deletion(&request)).await;
            if let Err(error) = recorded.unwrap_or_else(|elapsed| Err(elapsed.into())) {
                tracing::warn!(request.namespace, request.name, "cannot record a pod's deletion: {error:#}");
            }
        }
        Ok(Verdict::Allow)
    }

    async fn record_deletion(&self, request: &Request) -> Result<()> {
        let namespace = Text::from(&*request.namespace);
        let Some(pod) = self.leaving_pod(&namespace, request).await? else { return Ok(()) };
        for object in self.spreads.in_namespace(&namespace) {
            let (Ok(spread), Some(member)) = (&object.spec, membership(&pod, &object.meta.name)) else {
                continue;
            };
            let is_limited =
                spread.subsets.iter().any(|it| it.name == member.subset && it.max_replicas.is_some());
            if is_limited && !spread.target.has_ordinals() {
                let subset_request = SubsetRequest::Leave {
                    key: if member.uid.is_empty() { pod.name.to_string() } else { member.uid },
                    pod: pod.name.to_string(),
                    revision: self.revision_of(&pod, spread),
                    subset: member.subset,
                };
                self.reservations.reserve(object.meta.key(), subset_request).await?;
            }
        }
        Ok(())
    }

    /// Returns the pod that is to be deleted, or `None` if it already counts in no subset.
    async fn leaving_pod(&self, namespace: &Text, request: &Request) -> Result<Option<Meta>> {
        let counts_in_a_subset = |pod: &Pod| pod.is_active() && pod.meta.controller().is_some();
        if let Some(deleted) = request.old_object.as_ref().filter(|_| request.sub_resource.is_empty()) {
            return Ok(Some(Pod::decode(&deleted.to_string())?)
                .filter(counts_in_a_subset)
                .map(|pod| pod.meta));
        }
        if self.pods.get(namespace, &request.name).is_none() {
            let key = Key { namespace: namespace.clone(), name: request.name.as_str().into() };
            self.context.cache.refresh(&Pod::RESOURCE, &key).await?;
        }
        Ok(self
            .pods
            .get(namespace, &request.name)
            .filter(|pod| counts_in_a_subset(pod))
            .map(|pod| pod.meta.clone()))
    }

    fn revision_of(&self, pod: &Meta, spread: &WorkloadSpread) -> String {
        revision_of(pod, &spread.target, &self.versioned_kinds).to_owned()
    }
}

fn ordinal(pod: &str) -> Option<u32> {
    pod.rsplit_once('-')?.1.parse().ok()
}

fn uuid() -> String {
    let hex = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}
