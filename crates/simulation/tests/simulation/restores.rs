//! etcd is restored from a snapshot while the managers keep running.

use refit_simulation::{ClusterHistory, HistoryStep, SetKind, kinds};
use serde_json::json;

use crate::scenarios::assert_promises_kept;
use crate::script::{SETTLED, edit};

#[test]
fn a_set_gets_exactly_its_pods_after_a_restore() {
    let steps = vec![
        (SETTLED, edit("replicas", json!(3))),
        (10_000, HistoryStep::Restore(20)),
        (6000, edit("replicas", json!(4))),
        // Two pods at first, one that the restore has lost, and two more.
        (SETTLED, HistoryStep::ExpectCreatedAtMost(kinds::POD, 5)),
        (0, HistoryStep::ExpectReady(4)),
    ];
    assert_promises_kept(ClusterHistory::without_steps(SetKind::CloneSet, &json!({"replicas": 2})), steps);
}
