//! Local ports, plain HTTP and TCP forwarding.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

/// These ports lie below the ephemeral range, so that no outgoing connection takes the port of a stopped program.
pub fn free_port() -> anyhow::Result<u16> {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock();
    let port = std::iter::repeat_with(|| fastrand::u16(15_000..30_000))
        .take(1000)
        .find(|port| !given.contains(port) && std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .context("no free port on loopback")?;
    given.push(port);
    Ok(port)
}

/// Returns the body of an `http://host[:port]/path` URL. Any status but 200 is an error.
pub async fn http_get(url: &str) -> anyhow::Result<String> {
    let rest = url.strip_prefix("http://").with_context(|| format!("{url} is not an http:// URL"))?;
    let (address, path) = rest.split_once('/').unwrap_or((rest, ""));
    let target = if address.contains(':') { address.to_owned() } else { format!("{address}:80") };
    let exchange = async {
        let mut stream = TcpStream::connect(&target).await?;
        stream.write_all(format!("GET /{path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        anyhow::Ok(answer)
    };
    let answer = tokio::time::timeout(Duration::from_secs(10), exchange).await;
    let answer = answer.map_err(Into::into).flatten().with_context(|| format!("GET {url}"))?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or((&answer, ""));
    let status = head.lines().next().unwrap_or_default();
    ensure!(status.split(' ').nth(1) == Some("200"), "GET {url}: {status}: {body}");
    Ok(body.to_owned())
}

/// Forwards every connection that arrives at `listen` to `backend`.
pub async fn forward(listen: SocketAddr, backend: SocketAddr) -> anyhow::Result<()> {
    let listener = TcpListener::bind(listen).await.with_context(|| format!("listening on {listen}"))?;
    loop {
        let (mut client, _) = listener.accept().await?;
        tokio::spawn(async move {
            let mut server = TcpStream::connect(backend).await?;
            client.set_nodelay(true)?;
            server.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut server).await
        });
    }
}
