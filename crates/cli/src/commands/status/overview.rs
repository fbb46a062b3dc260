//! Shows every object of a namespace, or of the cluster, in a row each. It reads no pods.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::rollout;
use crate::Session;
use crate::api::{self, text};
use crate::output::text::{Line, Tone, heading, line, plain, table};
use crate::output::{self, CommandResult};
use crate::reported::{AnyKind, OneLineStatus, ReportedObject};
use crate::workload::{WorkloadObject, is_served};

/// A longer note is cut, since `status` and `why` for the object give all of it.
const NOTE_WIDTH: usize = 100;

#[derive(Serialize)]
struct Overview {
    items: Vec<OverviewRow>,
    /// This is empty for all namespaces.
    #[serde(skip)]
    namespace: String,
}

#[derive(Serialize)]
struct OverviewRow {
    namespace: String,
    name: String,
    #[serde(flatten)]
    summary: OneLineStatus,
}

pub(super) async fn run(session: &Session, only: Option<AnyKind>, is_everywhere: bool) -> Result<()> {
    let api = &session.api;
    let namespace = if is_everywhere { "" } else { &api.namespace };
    let is_shown =
        |kind: &AnyKind| only.map_or(is_everywhere || kind.resource().namespaced, |only| only == *kind);
    let (mut items, mut refusals, mut has_listed) = (Vec::new(), Vec::new(), false);
    for kind in AnyKind::all().filter(is_shown) {
        let objects = match api.list(kind.resource(), namespace, "").await {
            Ok(objects) => objects,
            // An installation need not have every kind.
            Err(error) if api::code(&error) == Some(404) => continue,
            Err(error) if api::code(&error) == Some(403) => {
                if is_served(api, kind.resource()).await? {
                    refusals.push((kind.resource().plural, error));
                }
                continue;
            }
            Err(error) => return Err(error),
        };
        has_listed = true;
        for json in objects {
            let namespace = text(&json, "/metadata/namespace").to_owned();
            let name = format!("{}/{}", kind.short_name(), text(&json, "/metadata/name"));
            let summary = match kind {
                AnyKind::Workload(kind) => rollout::summary(&WorkloadObject::new(kind, json)?),
                AnyKind::Reported(kind) => ReportedObject::new(kind, json)?.summary(),
            };
            items.push(OverviewRow { namespace, name, summary });
        }
    }
    if !refusals.is_empty() {
        if !has_listed {
            return Err(refusals.remove(0).1);
        }
        let kinds: Vec<_> = refusals.iter().map(|(plural, _)| *plural).collect();
        output::warning(&format!("you may not list {}, so they are left out", kinds.join(", ")));
    }
    ensure!(has_listed, "this cluster has no such kind; is Refit installed?");
    items.sort_by(|one, other| one.namespace.cmp(&other.namespace));
    let is_namespaced = only.is_none_or(|kind| kind.resource().namespaced);
    session
        .out
        .report(&Overview { items, namespace: if is_namespaced { namespace.into() } else { String::new() } });
    Ok(())
}

impl CommandResult for Overview {
    fn lines(&self) -> Vec<Line> {
        if self.items.is_empty() {
            let place = if self.namespace.is_empty() {
                "this cluster".into()
            } else {
                format!("namespace {}", self.namespace)
            };
            return vec![plain(format!("There is nothing to show in {place}."))];
        }
        let row = |OverviewRow { namespace, name, summary }: &OverviewRow| {
            let mut note: String = summary.note.chars().take(NOTE_WIDTH).collect();
            note.extend((note.len() < summary.note.len()).then_some('…'));
            let state = line(summary.outcome.tone(), &summary.state);
            vec![plain(namespace), plain(name), state, plain(&summary.progress), line(Tone::Dim, note)]
        };
        let rows = [heading(&["NAMESPACE", "NAME", "STATE", "PODS", "NOTE"])]
            .into_iter()
            .chain(self.items.iter().map(row));
        let first_column = usize::from(!self.namespace.is_empty());
        table(rows.map(|mut cells| cells.split_off(first_column)).collect())
    }
}
