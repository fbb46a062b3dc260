//! The plugin takes the same way to the API server as kubectl does.

use std::sync::Arc;

use parking_lot::Mutex;
use refit_e2e::{Object, Test};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::run;

/// Answers one `CONNECT`, and leads the tunnel to `server` whatever host it names.
async fn tunnel(client: TcpStream, server: String, requests: Arc<Mutex<String>>) -> std::io::Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    requests.lock().push_str(&head);
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await.map(drop)
}

#[tokio::test]
async fn a_proxy_is_used_when_kubectl_uses_it() {
    let test = Test::new().await;
    let direct: Value =
        serde_yaml::from_str(&std::fs::read_to_string(test.cluster.kubeconfig()).unwrap()).unwrap();
    let server = direct.text("/clusters/0/cluster/server").trim_start_matches("https://").to_owned();
    let (host, port) = server.rsplit_once(':').unwrap();
    let (listener, requests) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(String::new())));
    let proxy = format!("http://me:p%40ss@{}", listener.local_addr().unwrap());
    let (upstream, seen) = (server.clone(), requests.clone());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(client, upstream.clone(), seen.clone()));
        }
    });

    let (mut named, mut with_proxy_url) = (direct.clone(), direct.clone());
    named["clusters"][0]["cluster"]["server"] = format!("https://cluster.localhost:{port}").into();
    named["clusters"][0]["cluster"]["tls-server-name"] = host.into();
    with_proxy_url["clusters"][0]["cluster"]["proxy-url"] = proxy.clone().into();
    let file = test.cluster.dir().join(format!("data/{}.kubeconfig", test.namespace));
    for (kubeconfig, no_proxy, tunnelled_to) in [
        (&named, "example.com,<local>,", Some(format!("cluster.localhost:{port}"))),
        (&direct, "", None),
        (&direct, "127.0.0.0/8,", None),
        (&with_proxy_url, "*", Some(server.clone())),
    ] {
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        for words in [["get", "clonesets"], ["refit", "status"]] {
            let mut kubectl = test.cluster.tool("kubectl");
            kubectl
                .env("KUBECONFIG", &file)
                .env("HTTPS_PROXY", &proxy)
                .env("NO_PROXY", no_proxy)
                .env_remove("no_proxy");
            kubectl.args(words).args(["-n", &test.namespace]);
            run(kubectl, "").await.succeeds();
            let heads = std::mem::take(&mut *requests.lock());
            assert_eq!(
                heads.split(' ').nth(1),
                tunnelled_to.as_deref(),
                "{words:?} with NO_PROXY={no_proxy}"
            );
            assert!(heads.is_empty() || heads.contains("Basic bWU6cEBzcw=="), "{heads}");
        }
    }
}
