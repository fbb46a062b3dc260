//! Computes the statuses that a simulated container goes through.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::json;

use super::{
    kubelet::{Surroundings, Timers},
    pod::{Container, ContainerStatus, Pod},
};

const RUNTIME: &str = "containerd://";

pub(super) struct Runtime<'a> {
    pub pod: &'a Pod,
    pub around: &'a Surroundings<'a>,
    pub timers: &'a mut Timers,
    /// The pod has a spec that the status does not acknowledge yet, so nothing restarts in this step.
    pub spec_is_new: bool,
    /// An accepted resize takes effect in this step.
    pub resizing: bool,
}

impl Runtime<'_> {
    /// Returns the next status of a container or native sidecar.
    pub(super) fn keep_running(&mut self, container: &Container) -> ContainerStatus {
        let mut status = self.current(container);
        let is_outdated = !status.container_id.starts_with(&self.fingerprint(container));
        let restart_due = is_outdated && !self.spec_is_new && status.is_running() && {
            self.timers.has_passed(&format!("stop {}", status.container_id), self.pod.start_time() / 2)
        };
        if !status.is_running() || restart_due || self.resize_restarts(container, &status) {
            self.replace(container, &mut status);
        }
        if self.resizing {
            status.resources = container.resources.clone();
        }
        if status.is_running() {
            status.ready = self.passes_probe(container, &status);
        }
        status
    }

    /// Returns the next status of an ordinary init container, which runs once.
    pub(super) fn run_once(&mut self, container: &Container) -> ContainerStatus {
        let mut status = self.current(container);
        if !status.ready && !status.container_id.starts_with(&self.fingerprint(container)) {
            self.replace(container, &mut status);
        }
        if status.is_running() && tag(&container.image) != "broken" {
            stop(&mut status, self.around.timestamp);
            status.ready = true;
        }
        status
    }

    pub(super) fn current(&self, container: &Container) -> ContainerStatus {
        self.pod.status_of(container).cloned().unwrap_or_else(|| ContainerStatus {
            name: container.name.clone(),
            image: container.image.clone(),
            state: json!({"waiting": {"reason": "PodInitializing"}}),
            ..ContainerStatus::default()
        })
    }

    /// The old container is stopped first, so its IDs stay in the status if the new container cannot start.
    fn replace(&self, container: &Container, status: &mut ContainerStatus) {
        if status.is_running() {
            stop(status, self.around.timestamp);
            status.last_state = status.state.take();
        }
        if let Some((reason, message)) = self.obstacle(container) {
            status.state = json!({"waiting": {"reason": reason, "message": message}});
            return;
        }
        let image = qualified(&container.image);
        let image_id = image_id(&image);
        if image_id != status.image_id {
            (status.image, status.image_id) = (image, image_id);
        }
        if status.container_id.is_empty() {
            status.resources = container.resources.clone();
            status.allocated_resources = container.resources.requests.clone();
        } else {
            status.restart_count += 1;
        }
        let instance = hex((&self.pod.metadata.uid, &container.name, status.restart_count));
        status.container_id = self.fingerprint(container) + &instance.repeat(3);
        status.state = json!({"running": {"startedAt": self.around.timestamp}});
        status.started = true;
    }

    fn obstacle(&self, container: &Container) -> Option<(&'static str, String)> {
        if tag(&container.image) == "missing" {
            return Some(("ErrImagePull", format!("failed to pull image {:?}: not found", container.image)));
        }
        let namespace = &self.pod.metadata.namespace;
        let absent = container.required_keys().find(|key| !(self.around.has_key)(namespace, key))?;
        let message = format!("couldn't find key {} in ConfigMap {namespace}/{}", absent.key, absent.name);
        Some(("CreateContainerConfigError", message))
    }

    fn resize_restarts(&self, container: &Container, status: &ContainerStatus) -> bool {
        let (old, new) = (&status.resources, &container.resources);
        let mut restarting =
            container.resize_policy.iter().filter(|p| p.restart_policy == "RestartContainer");
        self.resizing
            && restarting.any(|policy| {
                let name = &policy.resource_name;
                old.requests.get(name) != new.requests.get(name)
                    || old.limits.get(name) != new.limits.get(name)
            })
    }

    fn passes_probe(&mut self, container: &Container, status: &ContainerStatus) -> bool {
        if self.pod.metadata.annotations.unready == "true" {
            return false;
        }
        if !status.container_id.starts_with(&self.fingerprint(container)) {
            return status.ready;
        }
        // A restart has spent the first half of the start-up time on stopping the old container.
        let start_up = self.pod.start_time() / if status.restart_count == 0 { 1 } else { 2 };
        tag(&container.image) != "broken"
            && (status.ready || self.timers.has_passed(&status.container_id, start_up))
    }

    /// The containerID begins with what the container was made from, so the node has to remember nothing.
    fn fingerprint(&self, container: &Container) -> String {
        format!("{RUNTIME}{}", hex((&container.image, &self.pod.metadata.annotations.restart)))
    }
}

pub(super) fn stop(status: &mut ContainerStatus, timestamp: &str) {
    status.state = json!({"terminated": {
        "containerID": status.container_id,
        "exitCode": 0,
        "reason": "Completed",
        "startedAt": status.state["running"]["startedAt"],
        "finishedAt": timestamp,
    }});
    (status.ready, status.started) = (false, false);
}

fn hex(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

fn tag(image: &str) -> &str {
    image.rsplit_once(':').map(|(_, tag)| tag).filter(|tag| !tag.contains('/')).unwrap_or_default()
}

/// Returns the image's name as containerd reports it: `nginx` becomes `docker.io/library/nginx:latest`.
fn qualified(image: &str) -> String {
    let prefix = match image.split_once('/') {
        None => "docker.io/library/",
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => "",
        Some(_) => "docker.io/",
    };
    format!("{prefix}{image}{}", if tag(image).is_empty() { ":latest" } else { "" })
}

/// The digest differs from any that a pod names, as when CRI-O reports the platform's digest of a multi-arch
/// image.
fn image_id(qualified: &str) -> String {
    let name = qualified.split_once('@').map_or(qualified, |(name, _)| name);
    let repository = name.strip_suffix(&format!(":{}", tag(name))).unwrap_or(name);
    format!("{repository}@sha256:{}", hex(qualified.trim_end_matches("-alias")).repeat(4))
}
