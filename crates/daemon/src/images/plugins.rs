//! Runs the kubelet's credential provider plugins. What they print is never logged.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use refit_runtime::process::parse_duration;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::keyring::{self, Credentials, Keyring};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_OUTPUT: u64 = 1 << 20;

pub(super) struct Plugins {
    config_file: PathBuf,
    folder: PathBuf,
    /// Answers are kept by plugin and by what they cover. The lock is held while a plugin runs, so that many pulls
    /// from one registry run the plugin once.
    answers: Mutex<HashMap<(String, String), (Keyring, Instant)>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    providers: Vec<Provider>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Provider {
    name: String,
    api_version: String,
    match_images: Vec<String>,
    default_cache_duration: String,
    args: Vec<String>,
    env: Vec<PluginVariable>,
    token_attributes: TokenAttributes,
}

#[derive(Deserialize)]
struct PluginVariable {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TokenAttributes {
    require_service_account: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PluginResponse {
    api_version: String,
    cache_key_type: CacheKeyType,
    cache_duration: Option<String>,
    auth: Option<Keyring>,
}

#[derive(Clone, Copy, Deserialize)]
enum CacheKeyType {
    Image,
    Registry,
    Global,
}

impl CacheKeyType {
    fn of(self, repository: &str) -> &str {
        match self {
            Self::Image => repository,
            Self::Registry => repository.split('/').next().unwrap_or_default(),
            Self::Global => "",
        }
    }
}

impl Plugins {
    pub(super) fn new(config_file: PathBuf, folder: PathBuf) -> Self {
        Self { config_file, folder, answers: Mutex::default() }
    }

    /// Adds the logins of every plugin whose `matchImages` cover the repository.
    pub(super) async fn add(&self, credentials: &mut Credentials, repository: &str) {
        let providers = self.providers().await.unwrap_or_else(|error| {
            credentials.problems.push(format!("{}: {error:#}", self.config_file.display()));
            Vec::new()
        });
        let is_asked =
            |it: &&Provider| it.match_images.iter().any(|pattern| keyring::matches(pattern, repository));
        for provider in providers.iter().filter(is_asked) {
            match self.ask(provider, repository).await {
                Ok(keyring) => credentials.add(&keyring, repository),
                Err(error) => {
                    credentials.problems.push(format!("credential plugin {}: {error:#}", provider.name))
                }
            }
        }
    }

    /// The file is read each time, so that a change to a mounted ConfigMap takes effect without a restart.
    async fn providers(&self) -> Result<Vec<Provider>> {
        let text = match tokio::fs::read_to_string(&self.config_file).await {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            text => text?,
        };
        let config: Config = serde_yaml::from_str(&text).map_err(|error| {
            anyhow!("not a CredentialProviderConfig at line {}", error.location().map_or(1, |at| at.line()))
        })?;
        Ok(config.providers)
    }

    async fn ask(&self, provider: &Provider, repository: &str) -> Result<Keyring> {
        let key = |coverage: CacheKeyType| (provider.name.clone(), coverage.of(repository).to_owned());
        let mut answers = self.answers.lock().await;
        answers.retain(|_, (_, expiry)| *expiry > Instant::now());
        let coverages = [CacheKeyType::Image, CacheKeyType::Registry, CacheKeyType::Global];
        if let Some((keyring, _)) = coverages.into_iter().find_map(|coverage| answers.get(&key(coverage))) {
            return Ok(keyring.clone());
        }
        let run = tokio::time::timeout(TIME_LIMIT, self.run(provider, repository));
        let PluginResponse { cache_key_type, cache_duration, auth, .. } =
            run.await.context("it did not answer in time")??;
        let keyring = auth.unwrap_or_default();
        let lifetime =
            parse_duration(cache_duration.as_ref().unwrap_or(&provider.default_cache_duration)).ok();
        if let Some(expiry) = lifetime.and_then(|lifetime| Instant::now().checked_add(lifetime)) {
            answers.insert(key(cache_key_type), (keyring.clone(), expiry));
        }
        Ok(keyring)
    }

    async fn run(&self, provider: &Provider, repository: &str) -> Result<PluginResponse> {
        ensure!(!provider.name.contains('/'), "its name must be that of a file in the plugins' folder");
        ensure!(!provider.token_attributes.require_service_account, "it needs a pod's service account");
        let mut child = Command::new(self.folder.join(&provider.name))
            .args(&provider.args)
            .envs(provider.env.iter().map(|variable| (&variable.name, &variable.value)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .context("cannot start it")?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("cannot talk to it")?;
        let request = json!({"apiVersion": provider.api_version, "kind": "CredentialProviderRequest", "image": repository});
        // A plugin need not read its request.
        _ = input.write_all(format!("{request}\n").as_bytes()).await;
        drop(input);
        let mut answer = Vec::new();
        output.take(MAX_OUTPUT).read_to_end(&mut answer).await?;
        let status = child.wait().await?;
        ensure!(status.success(), "it ended with {status}");
        let response: PluginResponse = serde_json::from_slice(&answer)
            .map_err(|_| anyhow!("its answer is no CredentialProviderResponse"))?;
        ensure!(response.api_version == provider.api_version, "it answered in another apiVersion");
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const API_VERSION: &str = "credentialprovider.kubelet.k8s.io/v1";

    /// A plugin for `*.example` that is a shell script, in a folder that goes with it.
    struct Scripted(Plugins);

    impl Scripted {
        fn new(test: &str, script: &str) -> Self {
            let folder = std::env::temp_dir().join(format!("refit-plugin-{}-{test}", std::process::id()));
            fs::create_dir_all(&folder).unwrap();
            std::os::unix::fs::symlink("/bin/sh", folder.join("plugin")).unwrap();
            let provider = json!({
                "name": "plugin",
                "apiVersion": API_VERSION,
                "matchImages": ["*.example"],
                "defaultCacheDuration": "1h",
                "args": ["-c", script],
                "env": [{"name": "REQUESTS", "value": folder.join("requests")}],
            });
            fs::write(folder.join("config"), json!({"providers": [provider]}).to_string()).unwrap();
            Self(Plugins::new(folder.join("config"), folder))
        }

        fn answering(test: &str, coverage: &str, lifetime: Option<&str>) -> Self {
            let auth = json!({"*.example": {"username": "me", "password": "pw"}});
            let answer = json!({"apiVersion": API_VERSION, "cacheKeyType": coverage, "cacheDuration": lifetime, "auth": auth});
            Self::new(test, &format!("cat >>\"$REQUESTS\"; echo '{answer}'"))
        }

        async fn credentials(&self, repository: &str) -> Credentials {
            let mut credentials = Credentials::default();
            self.0.add(&mut credentials, repository).await;
            credentials
        }

        fn asked_for(&self) -> Vec<String> {
            let requests = fs::read_to_string(self.0.folder.join("requests")).unwrap_or_default();
            let image = |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["image"].take();
            requests.lines().map(|line| image(line).as_str().unwrap().to_owned()).collect()
        }
    }

    impl Drop for Scripted {
        fn drop(&mut self) {
            _ = fs::remove_dir_all(&self.0.folder);
        }
    }

    #[tokio::test]
    async fn an_answer_is_reused_for_what_it_covers_and_for_as_long_as_it_says() {
        let images = ["a.example/x", "a.example/x", "a.example/y", "b.example/x"];
        for (at, (coverage, lifetime, runs)) in
            [("Image", None, 3), ("Registry", None, 2), ("Global", None, 1), ("Global", Some("0s"), 4)]
                .into_iter()
                .enumerate()
        {
            let plugin = Scripted::answering(&format!("reuse-{at}"), coverage, lifetime);
            for image in images {
                assert_eq!(plugin.credentials(image).await.logins[0].password, "pw");
            }
            assert!(plugin.credentials("other.test/x").await.logins.is_empty());
            assert_eq!((plugin.asked_for().len(), &*plugin.asked_for()[0]), (runs, images[0]), "{coverage}");
        }
    }

    #[tokio::test]
    async fn a_broken_plugin_is_reported_without_its_output() {
        for (at, script) in
            ["echo hunter2; echo hunter2 >&2; exit 3", "echo '\"hunter2\"'", "yes hunter2"].iter().enumerate()
        {
            let found = Scripted::new(&format!("broken-{at}"), script).credentials("a.example/x").await;
            let [problem] = &*found.problems else { panic!("{:?}", found.problems) };
            assert!(found.logins.is_empty() && !problem.contains("hunter2"), "{problem}");
        }
    }
}
