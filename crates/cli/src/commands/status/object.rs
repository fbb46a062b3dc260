//! Shows one object that has no rollout, such as a budget or a spread.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};

use super::Args;
use crate::Session;
use crate::output::text::{Line, Tone, heading, line, plain, table};
use crate::output::{CommandResult, LiveOutput};
use crate::poll::Poll;
use crate::reported::{OneLineStatus, ReportedObject, Standing, Table};

const ROWS_SHOWN: usize = 20;

#[derive(Serialize)]
struct ObjectStatus {
    name: String,
    #[serde(flatten)]
    summary: OneLineStatus,
    #[serde(serialize_with = "rows_by_heading")]
    details: Table,
}

pub(super) async fn run(session: &Session, args: &Args, mut object: ReportedObject) -> Result<()> {
    let api = &session.api;
    let (mut poll, mut live) = (Poll::new(args.timeout.timeout), LiveOutput::new(&session.out));
    loop {
        let details = poll.read(async || object.details(api).await).await?;
        let status = ObjectStatus { name: object.to_string(), summary: object.summary(), details };
        match args.watch {
            true => live.show(&status, &[status.log()]),
            false => session.out.report(&status),
        }
        match status.summary.outcome {
            Standing::Failed => bail!("{object} has failed: {}", status.summary.note),
            Standing::Underway if args.watch => poll.pause(&status.name).await?,
            _ => return Ok(()),
        }
        object = poll.read(async || object.reread(api).await).await?;
    }
}

fn rows_by_heading<S: Serializer>(details: &Table, serializer: S) -> Result<S::Ok, S::Error> {
    let keys = || details.headings.iter().map(|heading| heading.to_ascii_lowercase());
    serializer.collect_seq(details.rows.iter().map(|row| keys().zip(row).collect::<BTreeMap<_, _>>()))
}

impl ObjectStatus {
    fn log(&self) -> Line {
        let OneLineStatus { state, progress, note, .. } = &self.summary;
        let separator = if note.is_empty() { "" } else { "; " };
        plain(format!("{} {state}: {progress}{separator}{note}", self.name))
    }
}

impl CommandResult for ObjectStatus {
    fn lines(&self) -> Vec<Line> {
        let (OneLineStatus { outcome, state, progress, note }, Table { headings, rows }) =
            (&self.summary, &self.details);
        let mut lines = vec![line(Tone::Bold, &self.name).add(outcome.tone(), format!("  {state}"))];
        lines.extend((!progress.is_empty()).then(|| plain(progress)));
        if !rows.is_empty() {
            let shown = rows.iter().take(ROWS_SHOWN).map(|row| row.iter().map(plain).collect());
            lines.push(Line::default());
            lines.extend(table([heading(headings)].into_iter().chain(shown).collect()));
            let more = rows.len().saturating_sub(ROWS_SHOWN);
            lines.extend((more > 0).then(|| line(Tone::Dim, format!("and {more} more"))));
        }
        if !note.is_empty() {
            lines.extend([Line::default(), plain(note)]);
        }
        lines
    }
}
