//! Compares the image that a container runs with the image in its spec.

use refit_cache::pod::ContainerStatus;

/// Whether the kubelet says that the container runs `image`. Runtimes spell names out in full.
///
/// `false` proves nothing: a runtime may report any tag or digest under which it knows the image.
pub fn reports(status: &ContainerStatus, image: &str) -> bool {
    match image.split_once('@') {
        Some((_, digest)) => status.image_id.ends_with(digest) || status.image.ends_with(digest),
        None => parts(&status.image) == parts(image),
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
