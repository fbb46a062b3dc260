//! A second registry that serves the same images to those who know its password, and new images for tests.

use serde_json::json;

use super::RealNode;
use crate::cluster::run;

/// The bcrypt hash of [`RealNode::REGISTRY_PASSWORD`]. The registry accepts no other kind of hash.
const PASSWORD_HASH: &str = "$2b$04$abcdefghijklmnopqrstuuVAyJrrpwTmZ.GbuniOAGi8HX/6KhZuC";

impl RealNode<'_> {
    pub const PRIVATE_REGISTRY: &'static str = "localhost:5001";
    pub const REGISTRY_USER: &'static str = "refit";
    pub const REGISTRY_PASSWORD: &'static str = "refit-test-password";

    pub(super) async fn start_private_registry(&self) -> anyhow::Result<()> {
        let users = self.write("htpasswd", format!("{}:{PASSWORD_HASH}\n", Self::REGISTRY_USER))?;
        let config = json!({
            "version": "0.1",
            "log": {"level": "warn"},
            "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
            "http": {"addr": "127.0.0.1:5001"},
            "auth": {"htpasswd": {"realm": "refit", "path": users}},
        });
        let (registry, config) =
            (self.cluster.process("private-registry"), self.write("private.json", config)?);
        registry.start(self.command("docker-registry").arg("serve").arg(config))?;
        self.write("publish.sh", include_str!("publish.sh"))?;
        let connect = ["-c", ": </dev/tcp/127.0.0.1/5001"];
        registry.wait_ready(async || run(self.command("bash").args(connect)).map(drop)).await
    }

    /// Pushes `NAME:TAG` to both registries: the test application with a layer of `size_kib` random bytes, so
    /// that the node does not have it. Returns its digest.
    pub async fn publish(&self, image: &str, size_kib: u32) -> anyhow::Result<String> {
        let mut publish = self.command("bash");
        publish.arg(self.dir().join("publish.sh")).arg(self.dir()).args([image, &size_kib.to_string()]);
        Ok(tokio::task::spawn_blocking(move || run(&mut publish)).await??.trim().to_owned())
    }
}
