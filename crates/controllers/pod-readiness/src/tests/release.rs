use refit_api::{Gates, Template, WaitReason, keys};
use refit_cache::Pod;
use refit_inplace_update::{Next, PodEdit, TemplateChange, UpdateOptions, begin, proceed};
use refit_model::Cluster;
use refit_runtime::{Action, ApiServerFeatures, Intent, Write};
use serde_json::{Value, json};

use crate::release::{awaits_kubelet, open_gates};

const GRACE_SECONDS: u32 = 10;

/// One pod `web` with both gates, whose container reads the annotation `mode`.
struct World(Cluster);

fn template(image: &str, mode: &str) -> Value {
    let env =
        [json!({"name": "MODE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.annotations['mode']"}}})];
    let gates =
        [keys::IN_PLACE_UPDATE_READY, keys::KRUISE_POD_READY].map(|gate| json!({"conditionType": gate}));
    json!({
        "metadata": {"name": "web", "labels": {keys::REVISION: "new"}, "annotations": {"mode": mode}},
        "spec": {"nodeName": "n", "readinessGates": gates, "containers": [{"name": "app", "image": image, "env": env}]},
    })
}

impl World {
    /// The pod is new, so this shows that an uninstall opens gates that were never set.
    fn new() -> Self {
        let mut world = World(Cluster::default());
        world.0.insert::<Pod>(template("web:1", "a"));
        assert!(world.uninstall());
        world
    }

    fn pod(&self) -> Pod {
        Pod::clone(&self.0.view::<Pod>("web").unwrap())
    }

    fn write(&mut self, writes: Vec<Write>) {
        self.0.run(&Action::new(Intent::Maintain, "web", writes), usize::MAX);
    }

    fn options(&self, grace_seconds: u32) -> UpdateOptions {
        UpdateOptions {
            now: self.0.now,
            server: ApiServerFeatures::default(),
            grace_seconds,
            has_update_hook: false,
        }
    }

    fn begin_update(&mut self, to: Value, grace_seconds: u32) {
        let [from, to] = [template("web:1", "a"), to].map(|template| Template::new(&template));
        let work = TemplateChange::between(&from, &to, &Gates::default())
            .unwrap()
            .work_for(&self.pod(), |_, _| false);
        self.write(begin(&self.pod(), work, "new", PodEdit::default(), &self.options(grace_seconds)));
    }

    /// Makes the manager's writes, and returns what it then waits for.
    fn carry_on(&mut self) -> Option<WaitReason> {
        loop {
            let pod = self.pod();
            match proceed(&pod, pod.update.as_ref()?, &self.options(GRACE_SECONDS)) {
                Next::Write(writes) => self.write(writes),
                Next::Close(edit) => self.write(vec![edit.into_write(&pod, self.0.now)]),
                Next::Wait(pending) => return Some(pending.reason),
            }
        }
    }

    /// Returns whether the pod is in its Services afterwards.
    fn uninstall(&mut self) -> bool {
        self.write(open_gates(&self.pod(), self.0.now).into_iter().collect());
        assert_eq!(open_gates(&self.pod(), self.0.now), None);
        self.is_ready()
    }

    fn is_ready(&mut self) -> bool {
        while self.0.step() {}
        self.pod().ready_since.is_some()
    }
}

#[test]
fn a_pod_in_its_grace_period_serves_again_and_gets_a_whole_one_after_a_reinstall() {
    let mut world = World::new();
    world.begin_update(template("web:2", "a"), GRACE_SECONDS);
    assert!(!world.is_ready() && !awaits_kubelet(&world.pod(), world.0.now));
    assert!(world.uninstall());

    world.0.wait(1000);
    assert_eq!((world.carry_on(), world.is_ready()), (Some(WaitReason::GracePeriod), false));
    assert_eq!(&*world.pod().spec.containers[0].image, "web:1");
    world.0.wait(i64::from(GRACE_SECONDS) + 1);
    world.carry_on();
    assert_eq!((world.is_ready(), world.carry_on(), world.is_ready()), (false, None, true));
    assert_eq!(&*world.pod().statuses[0].image, "web:2");
}

#[test]
fn the_gate_stays_closed_until_the_kubelet_has_stopped_the_old_container_and_a_broken_one_gets_no_traffic() {
    for (image, serves) in [("web:2", true), ("web:broken", false)] {
        let mut world = World::new();
        world.begin_update(template(image, "a"), 0);
        assert!(awaits_kubelet(&world.pod(), world.0.now));
        assert!(!world.is_ready() && !awaits_kubelet(&world.pod(), world.0.now));
        assert_eq!(world.uninstall(), serves);
        assert_eq!((world.carry_on(), world.is_ready()), (None, serves));
    }
}

#[test]
fn a_pod_that_waits_for_the_daemon_serves_again_and_leaves_its_services_after_a_reinstall() {
    let mut world = World::new();
    world.begin_update(template("web:1", "b"), 0);
    assert!(!world.is_ready() && world.uninstall());
    assert_eq!((world.carry_on(), world.is_ready()), (Some(WaitReason::NodeDaemon), false));
}

#[test]
fn the_holds_of_hooks_and_restarts_go_and_those_of_others_stay() {
    for (agents, serves) in
        [(&["Lifecycle", "ContainerRecreateRequest"][..], true), (&["Lifecycle", "Mesh"], false)]
    {
        let (mut world, mut edit) = (World::new(), PodEdit::default());
        agents.iter().for_each(|agent| edit.set_hold(&world.pod(), agent, "key", true));
        world.write(vec![edit.into_write(&world.pod(), world.0.now)]);
        assert_eq!((world.is_ready(), world.uninstall()), (false, serves));
        assert!(world.pod().holds().iter().all(|hold| hold.user_agent == "Mesh"));
    }
}
