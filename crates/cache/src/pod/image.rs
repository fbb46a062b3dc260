//! What the kubelet reports about a container's image.

use super::{ContainerStatus, Pod};
use crate::Text;

/// Whether a container that waits for this reason cannot get its image.
pub fn is_pull_error(reason: &str) -> bool {
    matches!(reason, "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName")
}

impl ContainerStatus {
    /// Whether the kubelet says that the container runs `image`. Runtimes spell names out in full.
    ///
    /// `false` proves nothing: a runtime may report any tag or digest under which it knows the image.
    pub fn reports(&self, image: &str) -> bool {
        match image.split_once('@') {
            Some((_, digest)) => self.image_id.ends_with(digest) || self.image.ends_with(digest),
            None => parts(&self.image) == parts(image),
        }
    }

    /// Returns the pull error of `previous`, if this status only hides it. A failed pull after an update in place
    /// counts towards the kubelet's restart backoff, so for five minutes the kubelet mostly says `CrashLoopBackOff`.
    pub(super) fn hidden_pull_error(&self, image: &str, previous: &Pod) -> Option<Text> {
        let before = previous.status_of(&self.name)?;
        let is_same_attempt = self.waiting.as_deref() == Some("CrashLoopBackOff")
            && self.instance == before.instance
            && *previous.container(&self.name)?.image == *image
            && !self.reports(image);
        before.waiting.clone().filter(|reason| is_same_attempt && is_pull_error(reason))
    }
}

/// Splits an image into its repository, without Docker Hub's implied prefixes, and its tag.
fn parts(image: &str) -> (&str, &str) {
    let (repository, tag) =
        image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"));
    let on_hub =
        repository.strip_prefix("docker.io/").or_else(|| repository.strip_prefix("index.docker.io/"));
    let repository = on_hub.unwrap_or(repository);
    (repository.strip_prefix("library/").unwrap_or(repository), tag)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_full_names_of_an_image_agree() {
        assert_eq!(parts("nginx"), parts("docker.io/library/nginx:latest"));
        assert_eq!(parts("team/app:2"), parts("docker.io/team/app:2"));
        assert_eq!(parts("localhost:5000/app"), ("localhost:5000/app", "latest"));
        assert_ne!(parts("nginx:1"), parts("mirror.example/library/nginx:1"));
    }
}
