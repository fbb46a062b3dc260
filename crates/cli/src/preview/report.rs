//! Prints previews for people.

use serde::Serialize;

use super::effects::Wave;
use super::staging::PolicyOutline;
use super::{Effects, Preview, WorkloadChange};
use crate::output::CommandResult;
use crate::output::text::{Line, Tone, counted, few, indented, line, plain, table};

const WAVES_SHOWN: usize = 8;

/// The result of `plan`, or of another command with `--dry-run`.
#[derive(Default, Serialize)]
pub(crate) struct Previews {
    pub(crate) workloads: Vec<Preview>,
    /// Objects of other kinds, as `Kind/name`.
    pub(crate) skipped: Vec<String>,
}

impl CommandResult for Previews {
    fn lines(&self) -> Vec<Line> {
        let mut parts: Vec<_> = self.workloads.iter().map(Preview::lines).collect();
        if !self.skipped.is_empty() {
            parts.push(vec![line(
                Tone::Dim,
                format!("Not Refit's workloads, so skipped: {}", few(&self.skipped)),
            )]);
        }
        parts.join(&Line::default())
    }
}

impl Preview {
    fn lines(&self) -> Vec<Line> {
        let change = match self.change {
            WorkloadChange::Created => "would be created",
            WorkloadChange::Configured => "would be changed",
            WorkloadChange::Unchanged => "is unchanged",
            WorkloadChange::Deleted => "would be deleted",
        };
        let mut body = self.effects.summary();
        if body.is_empty() {
            body.push(plain(if self.held_back.is_some() {
                "No pod changes yet."
            } else {
                "No pod changes."
            }));
        }
        body.extend(self.policy.iter().flat_map(PolicyOutline::lines));
        body.extend(self.effects.wave_lines());
        body.extend(self.waits.iter().map(|wait| line(Tone::Busy, "Then it waits: ").add(Tone::Plain, wait)));
        if let Some(later) = &self.held_back {
            body.push(plain("Once it is resumed and promoted in full:"));
            body.extend(indented(later.summary()));
        }
        body.extend(
            self.assumptions.iter().map(|text| line(Tone::Dim, format!("This assumes that {text}."))),
        );
        let whole = self.part_of.as_ref().map(|whole| format!(", of {whole},")).unwrap_or_default();
        let title = line(Tone::Bold, &self.workload).add(Tone::Plain, format!("{whole} {change}"));
        [title].into_iter().chain(indented(body)).collect()
    }
}

impl Effects {
    fn summary(&self) -> Vec<Line> {
        let fact = |tone, count: usize, noun: &str, verb: &str, rest: String| {
            (count > 0).then(|| line(tone, format!("{} {verb}", counted(count, noun))).add(Tone::Plain, rest))
        };
        let named = |names: &[String]| format!(": {}", few(names));
        let in_place = self.in_place.iter().map(|group| {
            let restarts = match group.restarts.as_slice() {
                [] => "no container restarts".to_owned(),
                [only] => format!("container {only} restarts"),
                several => format!("containers {} restart", several.join(", ")),
            };
            fact(Tone::Good, group.pods.len(), "pod", "updated in place", format!("; {restarts}"))
        });
        let recreated = self.recreated.iter().map(|group| {
            fact(Tone::Bad, group.pods.len(), "pod", "recreated", format!(" because {}", group.because))
        });
        let others = [
            fact(Tone::Good, self.created, "pod", "created", String::new()),
            fact(Tone::Bad, self.deleted.len(), "pod", "deleted", named(&self.deleted)),
            fact(Tone::Good, self.claims_grown.len(), "claim", "grown", named(&self.claims_grown)),
            fact(Tone::Bad, self.claims_deleted.len(), "claim", "deleted", named(&self.claims_deleted)),
        ];
        in_place.chain(recreated).chain(others).flatten().collect()
    }

    fn wave_lines(&self) -> Vec<Line> {
        if self.waves.len() < 2 && !self.disrupts() {
            return Vec::new();
        }
        let row = |(at, wave): (usize, &Wave)| {
            let stage = wave.stage.map(|stage| line(Tone::Dim, format!("stage {stage}")));
            [line(Tone::Dim, format!("wave {}", at + 1))]
                .into_iter()
                .chain(stage)
                .chain([plain(wave.text())])
                .collect()
        };
        let mut lines = table(self.waves.iter().enumerate().take(WAVES_SHOWN).map(row).collect());
        let more = self.waves.len().saturating_sub(WAVES_SHOWN);
        if more > 0 || self.has_more_waves {
            let over = if self.has_more_waves { "over " } else { "" };
            lines.push(line(Tone::Dim, format!("and {over}{}", counted(more, "further wave"))));
        }
        lines
    }
}

impl Wave {
    fn text(&self) -> String {
        let parts = [
            (!self.in_place.is_empty()).then(|| format!("update {}", few(&self.in_place))),
            (!self.deleted.is_empty()).then(|| format!("delete {}", few(&self.deleted))),
            (self.created > 0).then(|| format!("create {}", counted(self.created, "pod"))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }
}
