//! `resize`: grows a StatefulSet's PVCs through a VolumeResize, and follows it.

use anyhow::{Context, Result, bail, ensure};
use refit_api::Quantity;
use refit_api::volumeresize::{self, ClaimState, ClaimStatus, VolumeResize};
use refit_cache::Resource;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Session;
use crate::api::{self, ApiClient, MERGE_PATCH, items, text};
use crate::kind::{SupportedKind, WorkloadReference, assignments};
use crate::output::text::{Line, Tone, bar, heading, line, plain, table};
use crate::output::{CommandResult, LiveOutput};
use crate::poll::{Poll, Timeout};
use crate::workload::condition;

const RESIZES: Resource = Resource::of::<VolumeResize>();
/// The reasons of the `Ready` condition that end without the user's help.
const TRANSIENT_REASONS: [&str; 4] = ["Growing", "RestartRequired", "WaitingToRecreate", "Recreating"];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// statefulset/NAME, then TEMPLATE=SIZE for each claim template, such as data=20Gi
    #[arg(required = true, value_name = "WORKLOAD TEMPLATE=SIZE")]
    words: Vec<String>,
    /// How many claims grow at once
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(i32).range(1..))]
    max_concurrent: Option<i32>,
    /// Never evict a pod whose file system grows only at a new mount
    #[arg(long)]
    no_restart: bool,
    /// Afterwards, give the set's claim templates the new size too
    #[arg(long)]
    update_template: bool,
    /// Return once the VolumeResize exists
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    timeout: Timeout,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<()> {
    let api = &session.api;
    let (reference, rest) = WorkloadReference::take(&args.words)?;
    ensure!(
        reference.kind != SupportedKind::CloneSet,
        "to grow a CloneSet's volumes, label its namespace {}={}, and then edit the size in its claim template",
        volumeresize::NAMESPACE_LABEL,
        volumeresize::ENABLED
    );
    ensure!(reference.kind == SupportedKind::StatefulSet, "only a StatefulSet's volumes can be resized");
    let sizes = assignments(rest, "TEMPLATE=SIZE")?;
    check(&find_set(api, &reference.name).await?, &sizes)?;

    let mut resize = request(api, args, &reference.name, &sizes).await?;
    let name = text(&resize, "/metadata/name").to_owned();
    let (mut poll, mut live) = (Poll::new(args.timeout.timeout), LiveOutput::new(&session.out));
    loop {
        let progress = ResizeProgress::of(&resize);
        live.show(&progress, &progress.log());
        if args.no_wait || progress.is_done {
            return Ok(());
        }
        let needs_restart =
            progress.reason == "RestartRequired" && resize["spec"]["restartPolicy"] == "Never";
        if needs_restart || !(progress.reason.is_empty() || TRANSIENT_REASONS.contains(&&*progress.reason)) {
            bail!(
                "{}: {}. volumeresize/{name} stays, and goes on once that is resolved",
                progress.reason,
                progress.message
            );
        }
        poll.pause(&format!("volumeresize/{name}, which goes on by itself")).await?;
        resize = poll.read(async || api.get(&RESIZES.object_path(&api.namespace, &name)).await).await?;
    }
}

/// Reads the StatefulSet of this name. A native set is preferred to an Advanced one, as the controller prefers it.
async fn find_set(api: &ApiClient, name: &str) -> Result<Value> {
    for resource in
        SupportedKind::StatefulSet.native().into_iter().chain([SupportedKind::StatefulSet.resource()])
    {
        if let Some(set) = api.find(&resource.object_path(&api.namespace, name)).await? {
            return Ok(set);
        }
    }
    bail!("there is no StatefulSet {name} in namespace {}", api.namespace)
}

/// Refuses an unknown template or a smaller size before a VolumeResize is created, since that outlives the command.
fn check(set: &Value, sizes: &[(&str, &str)]) -> Result<()> {
    let templates = items(set, "/spec/volumeClaimTemplates");
    for (name, size) in sizes {
        let template =
            templates.iter().find(|template| template["metadata"]["name"] == *name).with_context(|| {
                let names: Vec<_> =
                    templates.iter().map(|template| text(template, "/metadata/name")).collect();
                format!("the set has no claim template {name}; it has [{}]", names.join(", "))
            })?;
        let wanted: Quantity =
            size.parse().ok().with_context(|| format!("{size:?} is not a size, such as 20Gi"))?;
        let present =
            Quantity::from_json(&template["spec"]["resources"]["requests"]["storage"]).unwrap_or_default();
        ensure!(wanted >= present, "{name} has {present} already, and a volume cannot shrink to {size}");
    }
    Ok(())
}

/// Creates a VolumeResize, or edits the one that acts on the set already.
async fn request(api: &ApiClient, args: &Args, set: &str, sizes: &[(&str, &str)]) -> Result<Value> {
    let all = api.list(RESIZES, &api.namespace, "").await?;
    let hand_written = all.iter().filter(|resize| {
        resize["spec"]["statefulSetName"] == set
            && resize["metadata"]["labels"][volumeresize::FOLLOWS_MANIFEST].is_null()
    });
    let acting = hand_written.min_by_key(|resize| text(resize, "/metadata/creationTimestamp"));
    let mut claims = acting.map(|resize| items(resize, "/spec/claims").to_vec()).unwrap_or_default();
    for (name, size) in sizes {
        claims.retain(|claim| claim["name"] != *name);
        claims.push(json!({"name": name, "size": size}));
    }
    let mut spec = json!({"statefulSetName": set, "claims": claims});
    let options = [
        ("maxConcurrent", args.max_concurrent.map(Value::from)),
        ("restartPolicy", args.no_restart.then(|| "Never".into())),
        ("templatePolicy", args.update_template.then(|| "Recreate".into())),
    ];
    options
        .into_iter()
        .filter_map(|(field, value)| Some((field, value?)))
        .for_each(|(field, value)| spec[field] = value);
    if let Some(acting) = acting {
        let path = RESIZES.object_path(&api.namespace, text(acting, "/metadata/name"));
        return api
            .patch(&path, MERGE_PATCH, &json!({"metadata": {"uid": acting["metadata"]["uid"]}, "spec": spec}))
            .await;
    }
    let is_taken = all.iter().any(|resize| resize["metadata"]["name"] == set);
    let name = if is_taken { format!("{set}-resize") } else { set.to_owned() };
    let resize = json!({"apiVersion": RESIZES.api_version(), "kind": RESIZES.kind, "metadata": {"name": name}, "spec": spec});
    api.create(&RESIZES.collection_path(&api.namespace), &resize).await
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ResizeProgress {
    volume_resize: String,
    is_done: bool,
    reason: String,
    message: String,
    grown: usize,
    total: usize,
    claims: Vec<ClaimStatus>,
}

impl ResizeProgress {
    fn of(resize: &Value) -> Self {
        let is_observed = api::is_observed(resize);
        let status = volumeresize::Status::deserialize(&resize["status"])
            .ok()
            .filter(|_| is_observed)
            .unwrap_or_default();
        let ready = condition(resize, "Ready").filter(|_| is_observed).unwrap_or_default();
        ResizeProgress {
            volume_resize: text(resize, "/metadata/name").into(),
            is_done: ready.status == "True",
            reason: ready.reason,
            message: ready.message,
            grown: status.grown_claims as usize,
            total: status.total_claims as usize,
            claims: status.claims,
        }
    }

    fn summary(&self) -> String {
        match &*self.reason {
            "" => "requested".into(),
            _ => format!("{} of {} claims grown", self.grown, self.total),
        }
    }

    fn log(&self) -> Vec<Line> {
        let claims = self.claims.iter().map(|claim| {
            plain(format!(
                "{}: {:?}, {} of {} {}",
                claim.name, claim.state, claim.capacity, claim.request, claim.message
            ))
        });
        claims.chain([plain(format!("volumeresize/{}: {}", self.volume_resize, self.summary()))]).collect()
    }
}

impl CommandResult for ResizeProgress {
    fn lines(&self) -> Vec<Line> {
        let row = |claim: &ClaimStatus| {
            let tone = match claim.state {
                ClaimState::Done => Tone::Good,
                ClaimState::Pending => Tone::Dim,
                ClaimState::Failed | ClaimState::DetachRequired => Tone::Bad,
                _ => Tone::Busy,
            };
            let state = line(tone, format!("{:?}", claim.state));
            vec![
                plain(&claim.name),
                plain(&claim.capacity),
                plain(&claim.request),
                state,
                plain(&claim.message),
            ]
        };
        let tone = if self.is_done { Tone::Good } else { Tone::Busy };
        let mut lines = vec![
            line(Tone::Bold, format!("volumeresize/{}  ", self.volume_resize)).add(tone, &self.message),
            bar(&[(Tone::Good, self.grown)], self.total.max(1), 40)
                .add(Tone::Plain, format!("  {}", self.summary())),
            Line::default(),
        ];
        let rows = [heading(&["CLAIM", "CAPACITY", "REQUEST", "STATE"])]
            .into_iter()
            .chain(self.claims.iter().map(row));
        lines.extend(table(rows.collect()));
        lines
    }
}
