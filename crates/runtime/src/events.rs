//! Publishes events, summed up: a rollout of a thousand pods makes a handful.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use refit_api::Wait;
use refit_api::text::printable;
use refit_cache::{Key, Meta, Name, Resource, Uid};
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::debug;

use crate::executor::{Executor, Outcome};
use crate::{Event, Target, Write, now};

const EVENTS: Resource = Resource::built_in("", "Event", "events");
/// Beyond this many unprocessed events, new ones are dropped: no action ever waits for an event.
const BACKLOG: usize = 4096;
/// Equal events are gathered for this long at first, and for twice as long each time while they keep coming.
const FIRST_WINDOW: Duration = Duration::from_millis(500);
const LAST_WINDOW: Duration = Duration::from_secs(60);
/// Admission's events are this far apart, so that a drain's refusals cost the API server less than its evictions.
const ADMISSION_PAUSE: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Topic {
    source: &'static str,
    resource: Resource,
    object: Key,
    uid: Uid,
    is_warning: bool,
    reason: &'static str,
    text: String,
}

struct Summary {
    due: Instant,
    window: Duration,
    count: usize,
    named: Vec<Name>,
    unnamed: usize,
    cause: Option<String>,
}

type PendingEvent = (Topic, Option<Name>, Option<String>);

/// Says which replicas publish the events of a recorder.
#[derive(Clone, Copy)]
pub(crate) enum Publisher {
    Leader,
    AnyReplica,
}

pub(crate) struct Recorder(mpsc::Sender<PendingEvent>);

impl Recorder {
    pub(crate) fn start(executor: Arc<Executor>, publisher: Publisher) -> Self {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        tokio::spawn(publish(receiver, executor, publisher));
        Recorder(sender)
    }

    pub(crate) fn record(&self, source: &'static str, resource: Resource, object: &Meta, event: Event) {
        let Event { is_warning, reason, text, subject, cause, on } = event;
        let (resource, object, uid) = match on {
            Some(Target { resource, key, uid: Some(uid), .. }) => (resource, key, uid),
            _ => (resource, object.key(), object.uid.clone()),
        };
        let topic = Topic { source, resource, object, uid, is_warning, reason, text };
        _ = self.0.try_send((topic, subject, cause));
    }
}

async fn publish(mut records: mpsc::Receiver<PendingEvent>, executor: Arc<Executor>, publisher: Publisher) {
    let mut summaries: HashMap<Topic, Summary> = HashMap::new();
    let mut next_due = None;
    loop {
        let received = match next_due {
            Some(due) if due <= Instant::now() => None,
            Some(due) => timeout_at(due, records.recv()).await.ok(),
            None => Some(records.recv().await),
        };
        match received {
            Some(None) => return,
            Some(Some((topic, subject, cause))) => {
                let summary = summaries.entry(topic).or_insert_with(|| Summary::open(FIRST_WINDOW));
                summary.add(subject, cause);
                next_due = Some(next_due.map_or(summary.due, |due| summary.due.min(due)));
            }
            None => {
                for write in take_due(&mut summaries) {
                    if let Err(error) = send(&executor, publisher, write).await {
                        debug!("cannot record an event: {error:#}");
                    }
                }
                next_due = summaries.values().map(|summary| summary.due).min();
            }
        }
    }
}

async fn send(executor: &Executor, publisher: Publisher, event: Write) -> anyhow::Result<()> {
    match publisher {
        Publisher::Leader => match executor.run(&[event]).await {
            Outcome::Failed(error) => Err(anyhow::anyhow!(error.message)),
            _ => Ok(()),
        },
        Publisher::AnyReplica => {
            sleep(ADMISSION_PAUSE).await;
            executor.send_event_without_leading(&event).await
        }
    }
}

fn take_due(summaries: &mut HashMap<Topic, Summary>) -> Vec<Write> {
    let now = Instant::now();
    let mut writes = Vec::new();
    summaries.retain(|topic, summary| {
        let stays = summary.due > now || summary.count > 0;
        if summary.due <= now && summary.count > 0 {
            writes.push(event(topic, summary));
            *summary = Summary::open((summary.window * 2).min(LAST_WINDOW));
        }
        stays
    });
    // A burst of events would otherwise leave its table behind for good.
    summaries.shrink_to(2 * summaries.len());
    writes
}

impl Summary {
    fn open(window: Duration) -> Self {
        Summary { due: Instant::now() + window, window, count: 0, named: Vec::new(), unnamed: 0, cause: None }
    }

    fn add(&mut self, subject: Option<Name>, cause: Option<String>) {
        self.count += 1;
        self.cause = cause;
        match subject {
            Some(subject) if self.named.contains(&subject) => {}
            Some(subject) if self.named.len() < Wait::NAMED => self.named.push(subject),
            Some(_) => self.unnamed += 1,
            None => {}
        }
    }

    fn message(&self, text: &str) -> String {
        let mut message = text.to_owned();
        if !self.named.is_empty() {
            _ = write!(message, " {}", self.named.join(", "));
        }
        if self.unnamed > 0 {
            _ = write!(message, " and {} more", self.unnamed);
        }
        if let Some(cause) = &self.cause {
            _ = write!(message, ": {cause}");
        }
        printable(&message, 1000)
    }
}

fn event(topic: &Topic, summary: &Summary) -> Write {
    let Key { namespace, name } = &topic.object;
    let prefix = name[..name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let key = Key {
        namespace: if namespace.is_empty() { "default".into() } else { namespace.clone() },
        name: format!("{prefix}.{:016x}", fastrand::u64(..)).into(),
    };
    let time = now();
    let event = json!({
        "involvedObject": {
            "apiVersion": topic.resource.api_version(),
            "kind": topic.resource.kind,
            "namespace": &**namespace,
            "name": name,
            "uid": topic.uid.to_string(),
        },
        "type": if topic.is_warning { "Warning" } else { "Normal" },
        "reason": topic.reason,
        "message": summary.message(&topic.text),
        "source": {"component": topic.source},
        "reportingComponent": topic.source,
        "count": summary.count,
        "firstTimestamp": time,
        "lastTimestamp": time,
    });
    Write::create(EVENTS, key, event)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_events_become_one_message() {
        let mut summary = Summary::open(FIRST_WINDOW);
        for pod in [0, 0, 1, 2, 3, 4, 5, 6] {
            summary.add(Some(format!("web-{pod}").into()), Some("over quota".into()));
        }
        assert_eq!(
            summary.message("Cannot create"),
            "Cannot create web-0, web-1, web-2, web-3, web-4 and 2 more: over quota"
        );
    }
}
