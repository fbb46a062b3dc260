//! Reads the reasons back from the `Waiting` condition. Only the controller knows which of its writes are refused.

use refit_cache::Name;
use refit_runtime::{Wait, WaitReason};

use crate::workload::Workload;

/// Causes first.
pub(crate) fn of(workload: &Workload) -> Vec<Wait> {
    workload.condition("Waiting", true).map(|waiting| parse(&waiting.message)).unwrap_or_default()
}

fn words_of(reason: WaitReason) -> String {
    Wait { reason, named: Vec::new(), count: 0 }.to_string()
}

/// The reason that `text` begins with, and what follows.
fn leading_reason(text: &str) -> Option<(WaitReason, &str)> {
    let matches =
        WaitReason::ALL.iter().filter_map(|reason| Some((*reason, text.strip_prefix(&words_of(*reason))?)));
    matches.min_by_key(|(_, rest)| rest.len())
}

fn parse(message: &str) -> Vec<Wait> {
    let starts = message.match_indices("; ").map(|(at, _)| at + 2);
    let starts: Vec<_> =
        [0].into_iter().chain(starts).filter(|at| leading_reason(&message[*at..]).is_some()).collect();
    let ends = starts.iter().skip(1).map(|next| next - 2).chain([message.len()]);
    let parts = starts.iter().zip(ends).filter_map(|(start, end)| leading_reason(&message[*start..end]));
    parts.map(|(reason, rest)| parse_subjects(reason, rest)).collect()
}

fn parse_subjects(reason: WaitReason, text: &str) -> Wait {
    let counted = text.strip_suffix(" more").and_then(|text| text.rsplit_once(" and "));
    let (mut rest, more) =
        counted.and_then(|(rest, more)| Some((rest, more.parse::<u32>().ok()?))).unwrap_or((text, 0));
    let (mut named, mut detail) = (Vec::new(), "");
    while !rest.is_empty() {
        rest = rest.trim_start_matches([',', ' ']);
        let (subject, after) = rest.split_at(rest.find([',', ' ', '(']).unwrap_or(rest.len()));
        rest = after.trim_start();
        // A detail is written only where it differs from the one before.
        if let Some(inner) = rest.strip_prefix('(') {
            (detail, rest) = split_detail(inner);
        }
        named.push((Name::from(subject), detail.to_owned()));
    }
    Wait { reason, count: named.len() + more as usize, named }
}

/// Splits at the closing parenthesis. A detail that was cut short may have left some of its own open.
fn split_detail(text: &str) -> (&str, &str) {
    let mut depth = 0;
    let closing = text.char_indices().find(|&(at, c)| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ')' && (depth < 0 || text[..at].ends_with('…'))
    });
    match closing.map(|(at, _)| at).or(text.rfind(')')) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, ""),
    }
}

#[cfg(test)]
mod tests {
    use refit_runtime::Plan;

    use super::*;

    #[test]
    fn every_wait_reads_back_from_its_message() {
        let long = format!("no node (of {}", "many, ".repeat(100));
        let details =
            ["", "web:2", "pods \"a\" is forbidden: quota (small), used: 2; more and 3 more", &long];
        for (at, reason) in WaitReason::ALL.iter().enumerate() {
            for (pods, detail) in
                [0, 1, 2, 7].into_iter().flat_map(|pods| details.map(|detail| (pods, detail)))
            {
                let mut plan = Plan::default();
                (0..pods).for_each(|pod| plan.wait(*reason, &format!("shop/web-{pod}"), detail));
                plan.wait(WaitReason::ALL[(at + 5) % WaitReason::ALL.len()], "", "3 still to update");
                let message: Vec<_> = plan.waits.iter().map(ToString::to_string).collect();
                assert_eq!(parse(&message.join("; ")), plan.waits);
            }
        }
    }

    #[test]
    fn no_message_is_too_odd_to_read() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let pieces =
                ["not ready:", "the rollout is paused", "; ", "(", ")", ",", " ", "é", " and ", "9", " more"];
            let message: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(parse(&message).iter().all(|wait| !wait.to_string().is_empty()));
        }
    }
}
