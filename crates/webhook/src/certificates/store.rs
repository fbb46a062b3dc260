//! Keeps the certificates. The replicas share the store, so every write is conditional on what was read.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
// The plugin is built from this crate for Windows too, but keeps no certificates.
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::PostParams;
use kube::{Api, Client};
use refit_runtime::client::signal_changes;
use tokio::sync::Notify;
use tokio::task::spawn_blocking;

use super::{CA_CERT, CA_KEY, CERT, Files, KEY, TLS_CERT, TLS_KEY};
use crate::WebhookOptions;
use crate::options::CertificateSource;

#[derive(Clone)]
pub(crate) enum CertificateStore {
    Secret { api: Box<Api<Secret>>, name: String },
    Folder(PathBuf),
}

pub(super) struct StoredFiles {
    pub(super) files: Files,
    secret: Option<Secret>,
}

impl CertificateStore {
    pub(crate) fn new(client: &Client, options: &WebhookOptions) -> Self {
        match options.certificates.clone() {
            CertificateSource::Folder(folder) => Self::Folder(folder),
            CertificateSource::Secret(name) | CertificateSource::External(name) => {
                Self::Secret { api: Box::new(Api::namespaced(client.clone(), &options.namespace)), name }
            }
        }
    }

    pub(super) async fn read(&self) -> anyhow::Result<StoredFiles> {
        match self.clone() {
            Self::Secret { api, name } => {
                let secret = api.get_opt(&name).await?;
                let data = secret.iter().flat_map(|secret| secret.data.clone()).flatten();
                let files = data.filter_map(|(key, bytes)| Some((key, String::from_utf8(bytes.0).ok()?)));
                Ok(StoredFiles { files: files.collect(), secret })
            }
            Self::Folder(folder) => {
                let files =
                    spawn_blocking(move || lock(&folder).and_then(|_lock| read_files(&folder))).await??;
                Ok(StoredFiles { files, secret: None })
            }
        }
    }

    /// Returns false, and writes nothing, if someone else has written since `stored` was read.
    pub(super) async fn replace(&self, stored: &StoredFiles, files: &Files) -> anyhow::Result<bool> {
        match self.clone() {
            Self::Secret { api, name } => {
                let mut secret = stored.secret.clone().unwrap_or_default();
                secret.metadata.name = Some(name.clone());
                let data = files.iter().map(|(key, pem)| (key.clone(), ByteString(pem.clone().into_bytes())));
                secret.data.get_or_insert_default().extend(data);
                let written = match stored.secret {
                    Some(_) => api.replace(&name, &PostParams::default(), &secret).await,
                    None => api.create(&PostParams::default(), &secret).await,
                };
                match written {
                    Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
                    written => Ok(written.map(|_| true)?),
                }
            }
            Self::Folder(folder) => {
                let (expected, files) = (stored.files.clone(), files.clone());
                Ok(spawn_blocking(move || replace_files(&folder, &expected, &files)).await??)
            }
        }
    }

    /// Notifies `changed` of every change to the store, and never returns.
    pub(crate) async fn signal_changes(&self, client: &Client, changed: &Notify) {
        if let Self::Secret { api, name } = self {
            return signal_changes(client, api.resource_url(), name, changed).await;
        }
        let mut known = None;
        loop {
            let files = self.read().await.ok().map(|stored| stored.files);
            if files != known {
                known = files;
                changed.notify_one();
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl std::fmt::Display for CertificateStore {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Secret { name, .. } => write!(formatter, "Secret {name}"),
            Self::Folder(folder) => write!(formatter, "folder {}", folder.display()),
        }
    }
}

/// Keeps other replicas out of the folder until the result is dropped.
fn lock(folder: &Path) -> io::Result<File> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(folder)?;
    let handle = File::open(folder)?;
    handle.lock()?;
    Ok(handle)
}

fn read_files(folder: &Path) -> io::Result<Files> {
    let mut files = Files::new();
    for name in [CA_KEY, CA_CERT, KEY, CERT, TLS_KEY, TLS_CERT] {
        match std::fs::read(folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            bytes => files.extend([(name.to_owned(), String::from_utf8_lossy(&bytes?).into_owned())]),
        }
    }
    Ok(files)
}

fn replace_files(folder: &Path, expected: &Files, files: &Files) -> io::Result<bool> {
    let _lock = lock(folder)?;
    if read_files(folder)? != *expected {
        return Ok(false);
    }
    // Each key goes into a new file, so that the key never inherits the permissions of an old file.
    let draft = folder.join(".draft");
    let _ = std::fs::remove_file(&draft);
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    for (name, pem) in files {
        options.write(true).create_new(true).open(&draft)?.write_all(pem.as_bytes())?;
        std::fs::rename(&draft, folder.join(name))?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn of_two_replicas_that_read_the_same_files_only_the_first_writes() {
        let folder = std::env::temp_dir().join(format!("refit-store-test-{}", std::process::id()));
        let store = CertificateStore::Folder(folder.clone());
        let files = |text: &str| Files::from([(CERT.to_owned(), text.to_owned())]);
        let empty = store.read().await.unwrap();
        assert!(store.replace(&empty, &files("first")).await.unwrap());
        assert!(!store.replace(&empty, &files("second")).await.unwrap());
        assert_eq!(store.read().await.unwrap().files, files("first"));
        std::fs::remove_dir_all(folder).unwrap();
    }
}
