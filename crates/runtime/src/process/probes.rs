//! The plain HTTP endpoints: `/metrics`, `/healthz` and `/readyz`.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};

/// `HOST:PORT`, or `:PORT` for every interface.
#[derive(Clone, Debug, PartialEq)]
pub struct ListenAddress {
    pub host: String,
    pub port: u16,
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected HOST:PORT or :PORT";
        let (host, port) = text.rsplit_once(':').ok_or(EXPECTED)?;
        Ok(Self { host: host.trim_matches(['[', ']']).to_owned(), port: port.parse().map_err(|_| EXPECTED)? })
    }
}

impl ListenAddress {
    /// Parses an address, or `0` or the empty string, which turn a server off.
    pub fn parse_optional(text: &str) -> Result<Option<Self>, &'static str> {
        if matches!(text, "" | "0") { Ok(None) } else { text.parse().map(Some) }
    }

    /// Starts listening on the address.
    pub async fn bind(&self) -> anyhow::Result<TcpListener> {
        let Self { host, port } = self;
        let listener = match host.as_str() {
            // IPv6 is tried first, since such a socket takes IPv4 too. Not every machine has IPv6.
            "" => match TcpListener::bind(("::", *port)).await {
                Err(_) => TcpListener::bind(("0.0.0.0", *port)).await,
                bound => bound,
            },
            host => TcpListener::bind((host, *port)).await,
        };
        listener.with_context(|| format!("cannot listen on {host}:{port}"))
    }
}

/// Waits for the next connection. Running out of file descriptors only delays the connection.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

/// Holds what `/readyz` reports. A process starts out not ready.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    /// Sets what `/readyz` reports.
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

/// Serves `/healthz` and `/readyz`.
pub fn health_routes(readiness: Readiness) -> Router {
    let readyz = move || {
        std::future::ready(match readiness.0.load(Ordering::Relaxed) {
            true => (StatusCode::OK, "ok"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "not ready"),
        })
    };
    Router::new().route("/healthz", get(|| async { "ok" })).route("/readyz", get(readyz))
}

/// Serves Prometheus' default registry.
pub fn metrics_routes() -> Router {
    let metrics = || async {
        prometheus::TextEncoder::new()
            .encode_to_string(&prometheus::gather())
            .map(|text| ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    };
    Router::new().route("/metrics", get(metrics))
}

/// Listens at once, then serves in the background for as long as the process lives.
pub async fn serve(address: &ListenAddress, routes: Router) -> anyhow::Result<()> {
    let listener = address.bind().await?;
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(Duration::from_secs(90));
    tokio::spawn(async move {
        loop {
            let stream = TokioIo::new(accept(&listener).await);
            tokio::spawn(http.serve_connection(stream, TowerToHyperService::new(routes.clone())));
        }
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_leave_out_its_host_or_be_off() {
        let address = |host: &str, port| Ok(Some(ListenAddress { host: host.to_owned(), port }));
        assert_eq!(ListenAddress::parse_optional(":8080"), address("", 8080));
        assert_eq!(ListenAddress::parse_optional("[::1]:80"), address("::1", 80));
        assert_eq!(ListenAddress::parse_optional("0"), Ok(None));
        assert!(ListenAddress::parse_optional("8080").is_err());
    }
}
