//! An API server that has a client certificate for webhooks, and a second address.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use refit_e2e::cluster::Manager;
use refit_e2e::{Object, Test};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

use super::webhook_port::WebhookPort;
use super::{assert_webhooks_answer, authority, budget};

/// A folder with an authority, a client certificate from it, and the API server's configuration for using that.
pub(super) struct WebhookCredentials(PathBuf);

impl WebhookCredentials {
    pub(super) fn issue() -> Self {
        let folder = std::env::temp_dir().join(format!("refit-webhook-client-{:x}", fastrand::u64(..)));
        fs::create_dir(&folder).unwrap();
        let write = |name: &str, text: String| {
            fs::write(folder.join(name), text).unwrap();
            folder.join(name)
        };
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        write("ca.crt", params.self_signed(&key).unwrap().pem());
        let issuer = Issuer::new(params, key);
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, "kube-apiserver");
        let user = json!({
            "client-certificate": write("client.crt", params.signed_by(&key, &issuer).unwrap().pem()),
            "client-key": write("client.key", key.serialize_pem()),
        });
        let kubeconfig =
            json!({"apiVersion": "v1", "kind": "Config", "users": [{"name": "*", "user": user}]});
        let (api_version, file) = ("apiserver.config.k8s.io/v1", write("kubeconfig", kubeconfig.to_string()));
        let configuration = json!({"apiVersion": api_version, "kind": "WebhookAdmissionConfiguration", "kubeConfigFile": file});
        let plugins = ["MutatingAdmissionWebhook", "ValidatingAdmissionWebhook"]
            .map(|name| json!({"name": name, "configuration": configuration}));
        let admission =
            json!({"apiVersion": api_version, "kind": "AdmissionConfiguration", "plugins": plugins});
        write("admission.json", admission.to_string());
        Self(folder)
    }

    pub(super) fn api_server_flag(&self) -> String {
        format!("--admission-control-config-file={}/admission.json", self.0.display())
    }

    pub(super) fn required_by<'a>(&self, manager: Manager<'a>) -> Manager<'a> {
        manager
            .with_variable("WEBHOOK_CLIENT_CA_FILE", &format!("{}/ca.crt", self.0.display()))
            .with_variable("WEBHOOK_CLIENT_NAMES", "kube-apiserver")
    }
}

impl Drop for WebhookCredentials {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.0);
    }
}

/// Creates the budget. Both listed addresses are forwarders to the one API server.
pub(super) async fn each_is_asked_for_a_new_entry(test: &Test) {
    let first = TcpListener::bind("127.0.0.2:0").await.unwrap();
    let (port, api_port) = (first.local_addr().unwrap().port(), test.cluster.api_port());
    let calls = [first, TcpListener::bind(("127.0.0.3", port)).await.unwrap()].map(|listener| {
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(("127.0.0.1", api_port)).await.unwrap();
                counted.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
            }
        });
        calls
    });
    // The API server would refuse loopback addresses.
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"namespace": "default", "name": "kubernetes", "uid": "api-servers"},
        "endpoints": [{"addresses": ["127.0.0.2"]}, {"addresses": ["127.0.0.3"]}], "ports": [{"port": port}],
    });
    test.cluster.write_to_etcd("endpointslices/default/kubernetes", &slice).await.unwrap();
    test.create(budget()).await;
    let logs: String = test.cluster.managers().iter().map(|manager| manager.process.log()).collect();
    let is_asked = |calls: &Arc<AtomicUsize>| calls.load(Ordering::Relaxed) > 0;
    test.wait_until("both addresses to have been asked", async || calls.iter().all(is_asked)).await;
    // A loaded machine may be too slow to answer, but nothing else may go wrong.
    let mut failures = logs.lines().filter(|line| line.contains("cannot ask an API server"));
    assert_eq!(failures.find(|line| !line.contains("deadline has elapsed")), None);
}

pub(super) async fn only_they_may_spend_a_budget(test: &Test) {
    let allows_one = |it: &serde_json::Value| it["status"]["unavailableAllowed"] == 1;
    test.wait_for_object("podunavailablebudgets", "web", "to allow a disruption", allows_one).await;
    let (pods, authority) = (test.pods().await, authority(test).await);
    let review = json!({"apiVersion": "admission.k8s.io/v1", "request": {
        "uid": "review", "kind": {"group": "", "kind": "Pod"}, "operation": "DELETE",
        "namespace": test.namespace, "name": pods[0].name(), "oldObject": pods[0],
    }});
    for manager in test.cluster.managers() {
        let status =
            WebhookPort::of(&manager, &authority).status_of("/validate-pod", &review.to_string()).await;
        assert_eq!(status, "HTTP/1.1 403");
    }
    assert!(allows_one(&test.get("podunavailablebudgets", "web").await));

    let allows_none = json!({"spec": {"maxUnavailable": 0}});
    test.patch("podunavailablebudgets", "web", allows_none).await;
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pods[0].name()}});
    let path = format!("{}/{}/eviction?dryRun=All", test.path("pods").await, pods[0].name());
    test.wait_until("the budget to refuse the API server", async || {
        test.api.post(&path, &eviction).await.is_err_and(|error| error.code == 429)
    })
    .await;
    // The API server presents no certificate for a conversion.
    assert_webhooks_answer(test).await;
}
