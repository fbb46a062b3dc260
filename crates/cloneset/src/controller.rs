//! Gathers snapshots from the caches, and says what wakes a CloneSet.

use std::sync::Arc;

use refit_api::cloneset::CloneSet;
use refit_api::{Gate, Selector, keys};
use refit_cache::{Claim, Custom, Index, Key, Meta, Node, Pod, Resource, Revision, Store, Text, View};
use refit_rollout::{History, predownload};
use refit_runtime::{Context, Controller, Pass, Plan};

use crate::plan::plan;
use crate::snapshot::Snapshot;

const CLONE_SETS: Resource = Custom::<CloneSet>::RESOURCE;

struct CloneSets {
    context: Context,
    pods: Store<Pod>,
    claims: Store<Claim>,
    revisions: Store<Revision>,
    nodes: Store<Node>,
    pull_jobs: predownload::Jobs,
}

pub(crate) fn spawn(context: &Context, workers: usize) {
    let (pods, claims, revisions) = (context.cache.store(), context.cache.store(), context.cache.store());
    let pull_jobs = predownload::Jobs::watch(context, Gate::PreDownloadImageForInPlaceUpdate);
    let controller = CloneSets {
        context: context.clone(),
        pods: pods.clone(),
        claims: claims.clone(),
        revisions: revisions.clone(),
        nodes: context.cache.store(),
        pull_jobs: pull_jobs.clone(),
    };
    let queue = refit_runtime::spawn(context, controller, workers);
    queue.wake_owners_of(&pods, CLONE_SETS);
    queue.wake_owners_of(&claims, CLONE_SETS);
    queue.wake_owners_of(&revisions, CLONE_SETS);
    pull_jobs.wake_owners(&queue, CLONE_SETS);
    // A claim that a stranger kept in use may now be deleted or reused.
    pods.subscribe(move |old, new| {
        let Some(gone) = old.filter(|_| new.is_none()) else { return };
        for claim in gone.claims.iter().filter_map(|name| claims.get(&gone.meta.namespace, name)) {
            if let Some(owner) = claim.meta.controller().filter(|owner| owner.is(&CLONE_SETS)) {
                queue.wake(Key { namespace: gone.meta.namespace.clone(), name: owner.name.clone() });
            }
        }
    });
}

impl Controller for CloneSets {
    type Object = Custom<CloneSet>;

    const NAME: &'static str = "cloneset-controller";

    fn plan(&self, set: &Custom<CloneSet>, pass: Pass<'_>) -> Plan {
        let claims = self.claims.controlled_by(&set.meta);
        plan(&Snapshot {
            set,
            pods: self.pods.controlled_by(&set.meta),
            strangers: self.strangers(&set.meta, &claims),
            claims,
            revisions: History::candidates(&self.revisions, &set.meta),
            pull_jobs: self.pull_jobs.of(&set.meta),
            node_label: &|node, key| {
                self.nodes.get(&Text::default(), node)?.meta.labels.get(key).map(Text::from)
            },
            gates: self.context.gates,
            exclude_preparing_delete: self.context.settings.cloneset_exclude_preparing_delete,
            pass,
        })
    }

    fn pod_selector<'a>(&self, set: &'a Custom<CloneSet>) -> Option<&'a Selector> {
        Some(&set.spec.as_ref().ok()?.selector)
    }

    async fn read_others(&self, set: &Custom<CloneSet>, _version: u64) -> anyhow::Result<()> {
        let Some(spec) = set.spec.as_ref().ok().filter(|spec| !spec.claim_templates.is_empty()) else {
            return Ok(());
        };
        let cache = &self.context.cache;
        cache.refresh_selected::<Claim>(&set.meta, &spec.selector).await?;
        // A pod that was relabelled before this cache saw it is in no list by selector, yet uses its claims.
        for claim in self.claims.controlled_by(&set.meta) {
            let key = namesake(&set.meta, &claim);
            if let Some(key) = key.filter(|key| self.pods.get(&key.namespace, &key.name).is_none()) {
                cache.refresh(&Pod::RESOURCE, &key).await?;
            }
        }
        Ok(())
    }
}

impl CloneSets {
    fn strangers(&self, set: &Meta, claims: &[Arc<Claim>]) -> Vec<Arc<Pod>> {
        let related = claims.iter().flat_map(|claim| {
            let namesake = namesake(set, claim).and_then(|key| self.pods.get(&key.namespace, &key.name));
            self.pods
                .indexed(&Index::Mounting(set.namespace.clone(), claim.meta.name.clone()))
                .into_iter()
                .chain(namesake)
        });
        related.filter(|pod| !pod.meta.is_controlled_by(set)).collect()
    }
}

/// The pod that a claim was made for.
fn namesake(set: &Meta, claim: &Claim) -> Option<Key> {
    let id = claim.meta.labels.get(keys::INSTANCE_ID)?;
    Some(Key { namespace: set.namespace.clone(), name: format!("{}-{id}", set.name).into() })
}
