use std::net::SocketAddr;
use std::pin::pin;

use futures::FutureExt;
use refit_api::Time;
use refit_api::podprobe::ProbeState::{self, Failed, Succeeded, Unknown};
use refit_api::podprobe::{HttpHandler, NodePodProbe, NodePodProbeStatus, NodeProbe};
use refit_cache::{Pod, View};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tonic::Status;

use super::network;
use super::report::{self, StatusChange};
use super::slots::{OWN_SLOTS, ProbeSlots};
use super::track::{ProbeRun, ProbeTrack};
use crate::cri::{CriContainer, RunState};

fn at(seconds: i64) -> Time {
    Time::from_seconds(seconds)
}

fn probe(settings: Value) -> NodeProbe {
    serde_json::from_value(json!({"name": "m#up", "containerName": "app", "probe": settings})).unwrap()
}

fn container(id: &str, started: i64) -> CriContainer {
    let (id, state) = (id.into(), RunState::Running);
    CriContainer { id, state, restart_count: 0, started: at(started), spec_hash: None, environment: None }
}

fn state(track: &ProbeTrack) -> Option<ProbeState> {
    track.result.as_ref().map(|result| result.state)
}

/// A probe that succeeded at the time 20 with `message`, in the container `a`.
fn succeeded(message: &str) -> ProbeTrack {
    let (mut track, probe) = (ProbeTrack::resumed("m#up", None, None), probe(json!({})));
    track.observe(&probe, &container("a", 10), at(20));
    assert_eq!(state(&track), None, "a first result that is due at once needs no Unknown before it");
    track.count(&probe, ProbeRun::new(true, message), at(20));
    track
}

#[test]
fn the_state_changes_after_the_thresholds_number_of_equal_runs() {
    let probe = probe(json!({"successThreshold": 2, "failureThreshold": 3}));
    let mut track = ProbeTrack::default();
    let mut run = |outcome: char| {
        track.count(&probe, ProbeRun::new(outcome == '+', ""), at(0));
        format!("{:?}", state(&track).unwrap()).remove(0)
    };
    assert_eq!("+-++--+---+".chars().map(&mut run).collect::<String>(), "UUUSSSSSSFF");
}

#[test]
fn only_a_new_message_or_state_moves_the_times() {
    let (mut track, probe) = (succeeded("one"), probe(json!({})));
    let mut times = |is_success, message, now| {
        track.count(&probe, ProbeRun::new(is_success, message), at(now));
        track
            .result
            .as_ref()
            .map(|it| (it.last_probe_time.unwrap(), it.last_transition_time.unwrap()))
            .unwrap()
    };
    assert_eq!(times(true, "one", 9000), (at(20), at(20)));
    assert_eq!(times(true, "two", 9001), (at(9001), at(20)));
    assert_eq!(times(false, "two", 9002), (at(9002), at(9002)));
}

#[test]
fn a_new_daemon_keeps_a_result_unless_the_container_is_newer() {
    let (published, probe) = (succeeded("ok").result, probe(json!({"successThreshold": 3})));
    let mut same = ProbeTrack::resumed("m#up", published.as_ref(), None);
    same.observe(&probe, &container("a", 10), at(99));
    same.count(&probe, ProbeRun::new(true, "ok"), at(99));
    assert_eq!(same.result, published);

    let mut newer = ProbeTrack::resumed("m#up", published.as_ref(), None);
    newer.observe(&probe, &container("b", 21), at(99));
    assert_eq!(state(&newer), Some(Unknown));
}

#[test]
fn a_stopped_container_fails_at_once_and_the_next_starts_afresh_after_its_delay() {
    let probe = probe(json!({"successThreshold": 2, "failureThreshold": 9, "initialDelaySeconds": 5}));
    let mut track = succeeded("");
    assert_eq!(
        track.observe(&probe, &CriContainer { state: RunState::Exited, ..container("a", 10) }, at(30)),
        None
    );
    assert_eq!(
        (state(&track), &*track.result.unwrap().message),
        (Some(Failed), "Container(app) is Non-running")
    );

    let mut track = succeeded("");
    assert_eq!(track.observe(&probe, &container("b", 31), at(32)), Some(at(36)));
    track.count(&probe, ProbeRun::new(true, ""), at(36));
    assert_eq!(state(&track), Some(Unknown));
}

#[test]
fn an_edit_and_an_error_of_the_runtime_keep_the_result() {
    let mut track = succeeded("").after_edit();
    track.observe(&probe(json!({"initialDelaySeconds": 999})), &container("a", 10), at(30));
    for error in [Status::unknown("exec 1 failed"), Status::unknown("exec 2 failed")] {
        track.note_problem(&error);
    }
    assert_eq!((state(&track), track.problem.as_deref()), (Some(Succeeded), Some("exec 1 failed")));
    track.count(&probe(json!({})), ProbeRun::new(false, ""), at(31));
    assert_eq!((state(&track), track.problem.as_deref()), (Some(Failed), None));
}

#[test]
fn a_message_is_cut_between_characters() {
    assert_eq!(ProbeRun::new(true, "€".repeat(400)).message, "€".repeat(341));
    assert_eq!(ProbeRun::new(true, [b'a', 0xff]).message, "a\u{fffd}");
}

/// The status of a node with one pod in each namespace, which has that many probes.
fn status_of(namespaces: &[(&str, usize)], track: &ProbeTrack) -> NodePodProbeStatus {
    let pod = |(name, count): &(&str, usize)| json!({"namespace": name, "uid": name, "probes": vec![probe(json!({})); *count]});
    let spec: NodePodProbe =
        serde_json::from_value(json!({"podProbes": namespaces.iter().map(pod).collect::<Value>()})).unwrap();
    report::status(&spec, |_, _| Some(track.clone()))
}

#[test]
fn a_namespace_with_much_output_shortens_only_its_own_messages() {
    let status = status_of(&[("large", 1000), ("small", 10)], &succeeded(&"<".repeat(2000)));
    assert!(refit_api::go::json(&status).len() < 512 * 1024);
    assert_eq!(status.pod_probe_statuses[1].probe_states[0].message.len(), 1024);
}

#[test]
fn a_state_is_urgent_a_message_is_not_and_a_problem_is_sent_once() {
    let status = |track: &ProbeTrack| status_of(&[("shop", 1)], track);
    let (stored, mut troubled, mut failed) = (status(&succeeded("one")), succeeded("one"), succeeded("one"));
    troubled.note_problem(&Status::unavailable("down"));
    failed.count(&probe(json!({})), ProbeRun::new(false, "one"), at(30));
    let (troubled, nothing) = (status(&troubled), NodePodProbeStatus::default());
    assert_eq!(report::compare(&stored, &stored, &nothing), StatusChange::None);
    assert_eq!(report::compare(&status(&succeeded("two")), &stored, &stored), StatusChange::Messages);
    assert_eq!(report::compare(&status(&failed), &stored, &stored), StatusChange::States);
    assert_eq!(report::compare(&troubled, &stored, &stored), StatusChange::States);
    assert_eq!(report::compare(&troubled, &stored, &troubled), StatusChange::None);
    assert_eq!(report::compare(&stored, &troubled, &troubled), StatusChange::States);
}

#[test]
fn a_namespace_that_holds_all_shared_slots_leaves_another_its_own() {
    let mut slots = ProbeSlots::new(3);
    let (greedy, modest) = (slots.of("greedy"), slots.of("modest"));
    let mut held: Vec<_> = std::iter::from_fn(|| greedy.take().now_or_never()).collect();
    assert_eq!(held.len(), OWN_SLOTS + 3);
    assert_eq!(std::iter::from_fn(|| modest.take().now_or_never()).collect::<Vec<_>>().len(), OWN_SLOTS);
    let mut waiting = pin!(greedy.take());
    assert!(waiting.as_mut().now_or_never().is_none());
    held.pop();
    assert!(waiting.now_or_never().is_some());
}

#[test]
fn on_the_nodes_network_only_a_declared_tcp_port_is_probed_and_never_without_an_ip() {
    let ip = |has_host_network: bool, ip: &str, port| {
        let ports = json!([{"containerPort": 80}, {"containerPort": 53, "protocol": "UDP"}]);
        let spec = json!({"hostNetwork": has_host_network, "containers": [{"name": "app", "ports": ports}]});
        let pod = Pod::decode(&json!({"spec": spec, "status": {"podIP": ip}}).to_string()).unwrap();
        network::ip_by_status(&pod, "app", port).is_ok()
    };
    assert!(ip(true, "192.0.2.1", 80) && ip(false, "192.0.2.1", 81));
    assert!(!ip(true, "192.0.2.1", 81) && !ip(true, "192.0.2.1", 53) && !ip(false, "", 80));
}

#[test]
fn a_redirect_is_followed_only_to_the_same_address_and_port() {
    let next = |location| network::redirect("192.0.2.1:80".parse().unwrap(), false, "/a/b?c=/", location);
    for (location, path) in [
        ("/x?to=http://y", "/x?to=http://y"),
        ("x", "/a/x"),
        ("?d", "/a/b?d"),
        ("http://192.0.2.1/x?y", "/x?y"),
        ("//192.0.2.1:80/x", "/x"),
    ] {
        assert_eq!(next(location), Some((false, path.into())));
    }
    for location in [
        "//192.0.2.2/",
        "http://192.0.2.1:81/",
        "https://192.0.2.1/",
        "http://192.0.2.1@other/",
        "ftp://192.0.2.1:80",
    ] {
        assert_eq!(next(location), None, "{location}");
    }
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Probes a server that gives these answers in turn, and returns the run and the heads of the requests.
async fn get(mut handler: Value, answers: &[&str]) -> (ProbeRun, Vec<String>) {
    let (listener, address) = listen().await;
    handler["port"] = address.port().into();
    let handler: HttpHandler = serde_json::from_value(handler).unwrap();
    let serve = async {
        let mut heads = Vec::new();
        for answer in answers {
            let (mut stream, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while stream.read_line(&mut head).await.unwrap() > 2 {}
            stream.write_all(format!("HTTP/1.1 {answer}").as_bytes()).await.unwrap();
            heads.push(head);
        }
        heads
    };
    tokio::join!(network::get(address, &handler), serve)
}

#[tokio::test]
async fn a_request_has_the_probes_headers_and_its_body_or_status_is_the_message() {
    let headers = json!([{"name": "Host", "value": "shop"}, {"name": "Accept", "value": ""}]);
    let answers = ["302 Found\r\nlocation: /b\r\n\r\n", "200 OK\r\n\r\nfine"];
    let (run, heads) = get(json!({"path": "/a", "httpHeaders": headers}), &answers).await;
    assert_eq!(run, ProbeRun::new(true, "fine"));
    assert!(heads[1].starts_with("GET /b ") && heads[1].contains("host: shop\r\n"), "{heads:?}");
    assert!(heads[1].contains("user-agent: kube-probe\r\n") && !heads[1].contains("accept"), "{heads:?}");

    let (run, _) = get(json!({}), &["503 No\r\n\r\nsecret"]).await;
    assert_eq!(run, ProbeRun::new(false, "HTTP probe failed with statuscode: 503"));
    let (run, _) =
        get(json!({}), &[&format!("200 OK\r\ncontent-length: 99999\r\n\r\n{}", "a".repeat(2000))]).await;
    assert_eq!(run, ProbeRun::new(true, "a".repeat(1024)));
    let (run, _) = get(json!({}), &["307 Again\r\nlocation: /\r\n\r\n"; 10]).await;
    assert_eq!(run, ProbeRun::new(false, "stopped after 10 redirects"));
}

#[tokio::test]
async fn a_redirect_to_another_port_is_a_success_and_sends_nothing_there() {
    let (other, address) = listen().await;
    let (run, _) = get(json!({}), &[&format!("302 Found\r\nlocation: http://{address}/\r\n\r\n")]).await;
    assert!(run.is_success);
    let other = other.into_std().unwrap();
    assert!(other.accept().is_err());
    assert!(network::connect(address).await.is_success && other.accept().is_ok());
}
