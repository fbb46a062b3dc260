//! The calls to the runtime's image service. The field numbers are the protocol's.

use std::collections::BTreeMap;
use std::time::Duration;

use prost::Message;
use refit_api::images::{Reference, Sandbox};
use tonic::Status;

use super::keyring::Login;
use crate::cri::Runtime;

const PULLED_BY: (&str, &str) = ("apps.kruise.io/pulling-image-by", "kruise-daemon");

#[derive(Message)]
struct ImageSpec {
    #[prost(string, tag = "1")]
    image: String,
}

#[derive(Message)]
struct ImageStatusRequest {
    #[prost(message, optional, tag = "1")]
    image: Option<ImageSpec>,
}

#[derive(Message)]
struct ImageStatusResponse {
    #[prost(message, optional, tag = "1")]
    image: Option<CriImage>,
}

#[derive(Message)]
struct CriImage {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
#[prost(skip_debug)]
struct PullImageRequest {
    #[prost(message, optional, tag = "1")]
    image: Option<ImageSpec>,
    #[prost(message, optional, tag = "2")]
    auth: Option<AuthConfig>,
    #[prost(message, optional, tag = "3")]
    sandbox_config: Option<PodSandboxConfig>,
}

#[derive(Message)]
#[prost(skip_debug)]
struct AuthConfig {
    #[prost(string, tag = "1")]
    username: String,
    #[prost(string, tag = "2")]
    password: String,
}

#[derive(Message)]
struct PodSandboxConfig {
    #[prost(btree_map = "string, string", tag = "6")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "7")]
    annotations: BTreeMap<String, String>,
}

#[derive(Message)]
struct PullImageResponse {
    #[prost(string, tag = "1")]
    image_ref: String,
}

/// The name is given in full, since some runtimes look for a short name in other registries.
fn spec(image: &Reference) -> Option<ImageSpec> {
    Some(ImageSpec { image: Reference { name: image.repository(), tag: image.tag.clone() }.to_string() })
}

/// The runtime's ID of the image, if it has it.
pub(super) async fn find(
    runtime: &Runtime,
    image: &Reference,
    limit: Duration,
) -> Result<Option<String>, Status> {
    let request = ImageStatusRequest { image: spec(image) };
    let reply: ImageStatusResponse = runtime.call("ImageService/ImageStatus", request, limit).await?;
    Ok(reply.image.map(|image| image.id))
}

/// Returns the runtime's ID of the image.
pub(super) async fn pull(
    runtime: &Runtime,
    image: &Reference,
    login: Option<&Login>,
    sandbox: &Sandbox,
    limit: Duration,
) -> Result<String, Status> {
    let Sandbox { labels, mut annotations } = sandbox.clone();
    annotations.insert(PULLED_BY.0.into(), PULLED_BY.1.into());
    let request = PullImageRequest {
        image: spec(image),
        auth: login.cloned().map(|Login { username, password }| AuthConfig { username, password }),
        sandbox_config: Some(PodSandboxConfig { labels, annotations }),
    };
    let reply: PullImageResponse = runtime.call("ImageService/PullImage", request, limit).await?;
    // Some runtimes answer with a name and a digest instead of an ID.
    Ok(find(runtime, image, limit).await?.unwrap_or(reply.image_ref))
}
