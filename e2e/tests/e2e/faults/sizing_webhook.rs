//! Another project's webhook, which gives each new pod of the cluster a fixed size.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivateKeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

/// Serves the webhook until the test ends, and returns its configuration, which is named `sizes`.
pub(super) async fn start() -> Value {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "ring is the only provider that is linked")]
    let tls = rustls::ServerConfig::builder().with_no_client_auth();
    let tls =
        TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![issued.cert.der().clone()], key).unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let handshake = tls.accept(stream);
            tokio::spawn(async move {
                let stream = TokioIo::new(handshake.await?);
                anyhow::Ok(http1::Builder::new().serve_connection(stream, service_fn(answer)).await?)
            });
        }
    });
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "sizes"},
        "webhooks": [{
            "name": "sizes.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(issued.cert.pem())},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        }],
    })
}

async fn answer(request: http::Request<Incoming>) -> anyhow::Result<http::Response<String>> {
    let mut review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let size = json!({"cpu": "300m", "memory": "64Mi"});
    let patch = json!([{"op": "add", "path": "/spec/containers/0/resources", "value": {"requests": size, "limits": size}}]);
    review["response"] = json!({
        "uid": review["request"].take()["uid"], "allowed": true,
        "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
    });
    Ok(http::Response::builder().header("content-type", "application/json").body(review.to_string())?)
}
