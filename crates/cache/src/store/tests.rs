use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::*;
use crate::Pod;

fn pod(name: &str, uid: &str, resource_version: u64, phase: &str) -> Pod {
    let metadata =
        json!({"namespace": "ns", "name": name, "uid": uid, "resourceVersion": resource_version.to_string()});
    Pod::decode(&json!({"metadata": metadata, "status": {"phase": phase}}).to_string()).unwrap()
}

fn resource_versions(store: &Store<Pod>) -> Vec<u64> {
    let listed = store.in_namespace(&"ns".into());
    assert_eq!(listed, store.indexed(&Index::AwaitingAdoption("ns".into())));
    listed.iter().map(|pod| pod.meta.resource_version).collect()
}

#[test]
fn a_lagging_watch_does_not_undo_our_own_write() {
    let store = Store::default();
    store.absorb(pod("a", "1", 10, "Running"));
    store.watched(pod("a", "1", 8, "Pending"));
    assert_eq!(resource_versions(&store), [10]);
}

#[test]
fn only_the_echo_of_our_own_write_is_known_without_decoding() {
    let store = Store::default();
    store.absorb(pod("a", "1", 10, "Running"));
    let is_known = |name: &str, resource_version: &str| {
        let event =
            json!({"metadata": {"namespace": "ns", "name": name, "resourceVersion": resource_version}});
        store.watched_known(&WireMeta::of(&event.to_string()).unwrap())
    };
    assert!(!is_known("b", "9") && store.is_ahead());
    assert!(is_known("a", "10") && !store.is_ahead());
    assert!(!is_known("a", "11"));
    assert_eq!(store.complete_to(), 10);
}

#[test]
fn a_late_reply_does_not_bring_back_a_deleted_object() {
    let store = Store::default();
    store.watched(pod("a", "1", 10, "Pending"));
    store.watched_deletion(&pod("a", "1", 11, "Pending").meta);
    store.absorb(pod("a", "1", 10, "Pending"));
    store.repair(pod("a", "1", 10, "Pending"), 9);
    assert!(resource_versions(&store).is_empty());
}

#[test]
fn a_direct_read_repairs_a_lost_event() {
    let store = Store::default();
    store.watched(pod("a", "1", 5, "Pending"));
    store.watched_to(20);
    store.repair(pod("a", "1", 10, "Running"), 20);
    store.repair(pod("b", "2", 11, "Running"), 20);
    assert_eq!(resource_versions(&store), [10, 11]);
}

#[test]
fn a_lagging_watch_does_not_bring_back_what_we_deleted() {
    let store = Store::default();
    let first = pod("a", "1", 5, "Pending");
    store.watched(first.clone());
    store.forget(&first.meta.key(), &first.meta.uid);
    store.watched(pod("a", "1", 6, "Running"));
    assert!(resource_versions(&store).is_empty());
}

#[test]
fn a_late_deletion_leaves_a_newer_object_of_the_same_name() {
    let store = Store::default();
    store.watched(pod("a", "1", 5, "Running"));
    store.absorb(pod("a", "2", 9, "Pending"));
    store.watched_deletion(&pod("a", "1", 7, "Running").meta);
    assert_eq!(resource_versions(&store), [9]);
}

#[test]
fn a_relist_drops_what_vanished_and_keeps_what_we_wrote_meanwhile() {
    let store = Store::default();
    store.watched(pod("kept", "1", 5, "Running"));
    store.watched(pod("vanished", "2", 6, "Running"));
    store.begin_list();
    store.absorb(pod("new", "3", 21, "Pending"));
    store.absorb(pod("kept", "1", 22, "Failed"));
    store.listed(pod("kept", "1", 5, "Running"));
    store.end_list(20);
    assert_eq!(resource_versions(&store), [22, 21]);
}

#[test]
fn a_relist_follows_an_etcd_that_was_restored_from_a_backup() {
    let store = Store::default();
    store.watched(pod("a", "1", 500, "Running"));
    store.begin_list();
    store.listed(pod("a", "1", 40, "Pending"));
    store.end_list(50);
    store.absorb(pod("a", "1", 51, "Running"));
    assert_eq!(resource_versions(&store), [51]);
}

#[test]
fn after_a_rewind_a_list_outranks_equal_versions_and_deletions() {
    let store = Store::default();
    let deleted = pod("deleted", "2", 6, "Running");
    store.watched(pod("a", "1", 5, "Running"));
    store.watched(deleted.clone());
    store.forget(&deleted.meta.key(), &deleted.meta.uid);
    store.absorb(pod("lost", "3", 500, "Running"));
    store.outdate();
    store.begin_list();
    store.listed(pod("a", "1", 5, "Failed"));
    store.listed(deleted);
    store.end_list(7);
    assert_eq!((resource_versions(&store), store.position().1), (vec![5, 6], 7));
    assert_eq!(*store.get(&"ns".into(), "a").unwrap(), pod("a", "1", 5, "Failed"));
}

#[test]
fn an_event_that_changes_no_kept_field_wakes_nobody() {
    let store = Store::default();
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    store.subscribe(move |_, _| _ = counted.fetch_add(1, Ordering::Relaxed));
    store.watched(pod("a", "1", 5, "Running"));
    store.watched(pod("a", "1", 6, "Running"));
    assert_eq!((calls.load(Ordering::Relaxed), resource_versions(&store)), (1, vec![6]));
}
