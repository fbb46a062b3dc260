use super::*;
use crate::admission::reservations::{SubsetChooser, SubsetRequest};

const TWO_ONE_REST: &str = "subsets: [{name: a, maxReplicas: 2}, {name: b, maxReplicas: 1}, {name: c}]";

fn join(key: &str) -> SubsetRequest {
    SubsetRequest::Join { key: key.into(), revision: ANY_VERSION.into() }
}

fn leave(pod: &str) -> SubsetRequest {
    SubsetRequest::Leave {
        pod: pod.into(),
        key: format!("for-{pod}"),
        revision: ANY_VERSION.into(),
        subset: pod[..1].into(),
    }
}

impl Fixture {
    /// The subsets that the claims get. Only the pods of the fixture exist.
    fn settle(&mut self, requests: impl IntoIterator<Item = SubsetRequest>) -> String {
        let (spread, mut status) = (self.spread(), self.status());
        let asked =
            status.versioned_subset_statuses.values().flatten().flat_map(|it| it.deleting_pods.keys());
        let gone = asked.filter(|name| self.pods.iter().all(|pod| pod["metadata"]["name"] != **name));
        let chooser =
            SubsetChooser { spread: &spread, size: self.size, gone: gone.cloned().collect(), now: self.now };
        let answers = requests.into_iter().map(|subset_request| chooser.settle(&mut status, &subset_request));
        let answers: String = answers.map(|at| at.map_or("-", |at| &spread.subsets[at].name)).collect();
        self.object["status"] = json!(status);
        answers
    }

    fn join(&mut self, keys: &str) -> String {
        self.settle(keys.split(' ').map(join))
    }
}

#[test]
fn subsets_fill_in_order_and_an_unlimited_one_reserves_nothing() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    assert_eq!(fixture.join("1 2 3"), "aab");
    let full = fixture.status();
    assert_eq!((fixture.join("4 5"), fixture.status()), ("cc".into(), full));
}

#[test]
fn a_repeated_request_gets_the_same_place() {
    assert_eq!(Fixture::new(TWO_ONE_REST).join("1 1 2 3 2"), "aaaba");
}

#[test]
fn a_place_does_not_expire_while_a_repeated_request_is_under_way() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    fixture.member("a1", "");
    fixture.step();
    assert_eq!(fixture.join("1"), "a");
    fixture.now = START.plus_seconds(29);
    assert_eq!(fixture.join("1"), "a");
    fixture.now = START.plus_seconds(31);
    fixture.step();
    assert_eq!(fixture.join("2"), "b");
}

#[test]
fn a_repeated_request_loses_a_place_that_no_longer_exists() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    assert_eq!(fixture.join("1 2"), "aa");
    fixture.object["spec"]["subsets"][0]["maxReplicas"] = json!(1);
    assert_eq!(fixture.join("1 2"), "ba");
}

#[test]
fn a_second_deletion_of_a_pod_that_is_no_longer_counted_frees_no_place() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    assert_eq!(fixture.join("1 2"), "aa");
    let (spread, mut status) = (fixture.spread(), fixture.status());
    let chooser =
        SubsetChooser { spread: &spread, size: fixture.size, gone: ["a0".into()].into(), now: fixture.now };
    chooser.settle(&mut status, &leave("a0"));
    assert_eq!(chooser.settle(&mut status, &join("3")), Some(1));
}

#[test]
fn with_every_subset_full_a_pod_gets_none() {
    assert_eq!(
        Fixture::new("subsets: [{name: a, maxReplicas: 1}, {name: b, maxReplicas: 0}]").join("1 2"),
        "a-"
    );
}

#[test]
fn percentages_round_up_and_follow_the_size_before_the_controller_does() {
    let mut fixture = Fixture::new("subsets: [{name: a, maxReplicas: 30%}, {name: b, maxReplicas: 70%}]");
    fixture.size = 5;
    assert_eq!(fixture.join("1 2 3 4 5"), "aabbb");
    fixture.size = 10;
    assert_eq!(fixture.join("6 7 8 9 10"), "abbbb");
}

#[test]
fn each_revision_has_the_full_limits() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    fixture.join("1 2 3");
    assert_eq!(fixture.settle([SubsetRequest::Join { key: "4".into(), revision: "next".into() }]), "a");
}

#[test]
fn a_deletion_frees_a_place_once_it_is_real_and_only_once() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    fixture.members("a1 a2", "");
    fixture.step();
    fixture.settle([leave("a1"), leave("a1")]);
    assert_eq!((fixture.first_subset().missing_replicas, fixture.join("1")), (0, "b".into()));
    fixture.pods.remove(0);
    assert_eq!(fixture.join("2 3"), "ac");
}

#[test]
fn a_pod_deleted_before_the_controller_saw_it_frees_its_place() {
    let mut fixture = Fixture::new("subsets: [{name: a, maxReplicas: 1}, {name: b}]");
    fixture.settle([join("for-a1"), leave("a1")]);
    fixture.step();
    assert_eq!(fixture.join("2"), "a");
}

#[test]
fn a_pod_that_returns_under_its_name_gets_its_old_subset_if_that_has_room() {
    let mut fixture = Fixture::new(TWO_ONE_REST);
    fixture.member("b1", "");
    fixture.step();
    fixture.settle([leave("b1")]);
    fixture.pods.clear();
    assert_eq!(fixture.join("b1 1 2 3"), "baac");
}

#[test]
fn ordinals_take_consecutive_ranges_that_skip_an_unschedulable_subset() {
    let adaptive = "scheduleStrategy: {type: Adaptive, adaptive: {rescheduleCriticalSeconds: 5}}";
    let mut fixture = Fixture::new(&format!("{TWO_ONE_REST}, {adaptive}"));
    assert_eq!(fixture.settle([0, 1, 2, 3, u32::MAX].map(SubsetRequest::JoinByOrdinal)), "aabcc");
    assert_eq!(fixture.status(), Status::default());
    fixture.object["status"] =
        yaml("subsetStatuses: [{name: a, conditions: [{type: Schedulable, status: 'False'}]}]");
    assert_eq!(fixture.settle([0, 1].map(SubsetRequest::JoinByOrdinal)), "bc");
}

#[test]
fn an_unschedulable_subset_is_passed_over_only_with_adaptive() {
    let unschedulable = "versionedSubsetStatuses: {versionIgnored: [{name: a, conditions: [{type: Schedulable, status: 'False'}]}]}";
    for (strategy, expected) in [("type: Adaptive, adaptive: {rescheduleCriticalSeconds: 5}", "b"), ("", "a")]
    {
        let mut fixture = Fixture::new(&format!("{TWO_ONE_REST}, scheduleStrategy: {{{strategy}}}"));
        fixture.object["status"] = yaml(unschedulable);
        assert_eq!(fixture.join("1"), expected);
    }
}

#[test]
fn no_order_of_admissions_refused_deletions_and_reconciles_overfills_a_subset() {
    for seed in 0..40 {
        let (mut random, mut fixture) = (fastrand::Rng::with_seed(seed), Fixture::new(TWO_ONE_REST));
        let mut admitted: Vec<(String, String)> = Vec::new();
        for turn in 0..80 {
            let victim = random.choice(0..fixture.pods.len());
            match (random.u8(..5), victim) {
                (0, _) => admitted.push((fixture.join(&turn.to_string()), turn.to_string())),
                (1, _) if !admitted.is_empty() => {
                    let (subset, key) = admitted.swap_remove(random.usize(..admitted.len()));
                    let membership = json!({"name": "web", "subset": subset, "uid": key}).to_string();
                    fixture.unassigned(&format!("{subset}{key}"), "")["metadata"]["annotations"]
                        [MEMBERSHIP] = membership.into();
                }
                (2, Some(victim)) => {
                    let pod = fixture.pods[victim]["metadata"]["name"].as_str().unwrap().to_owned();
                    let (subset, key) = (pod[..1].into(), pod[1..].into());
                    fixture.settle([SubsetRequest::Leave { pod, key, revision: ANY_VERSION.into(), subset }]);
                    if random.bool() {
                        fixture.pods.remove(victim);
                    }
                }
                (3, _) => drop(fixture.step()),
                _ => {}
            }
            let subsets = fixture.subsets();
            assert!(
                subsets.matches('a').count() <= 2 && subsets.matches('b').count() <= 1,
                "seed {seed}: {subsets}"
            );
        }
    }
}
