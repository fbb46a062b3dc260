//! The HTTP and TCP handlers. They connect to one address and port of the probed pod, and to nothing else.

use std::net::{IpAddr, SocketAddr};

use http::Uri;
use refit_api::IntOrString;
use refit_api::podprobe::{HttpHandler, MAX_MESSAGE_BYTES};
use refit_cache::Pod;
use tokio::net::TcpStream;
use tonic::Status;

use super::track::ProbeRun;
use crate::http_get::{GetReply, GetRequest};

const MAX_REQUESTS: usize = 10;

pub(super) fn port_number(port: &IntOrString) -> Result<u16, Status> {
    let number = if let IntOrString::Int(number) = port { u16::try_from(*number).ok() } else { None };
    number.ok_or_else(|| Status::invalid_argument("the port is not a number from 1 to 65535"))
}

/// Returns the IP of a pod for which the runtime has named none.
pub(super) fn ip_by_status(pod: &Pod, container: &str, port: u16) -> Result<IpAddr, Status> {
    let is_declared =
        pod.container(container).is_some_and(|it| it.tcp_ports.iter().any(|it| it.number == port));
    if pod.spec.has_host_network && !is_declared {
        let message = format!("the pod has hostNetwork, and its container does not declare the port {port}");
        return Err(Status::permission_denied(message));
    }
    pod.ip.ok_or_else(|| Status::failed_precondition("the pod has no IP"))
}

pub(super) async fn connect(address: SocketAddr) -> ProbeRun {
    match TcpStream::connect(address).await {
        Ok(_) => ProbeRun::new(true, ""),
        Err(error) => ProbeRun::new(false, format!("cannot connect: {error}")),
    }
}

pub(super) async fn get(address: SocketAddr, handler: &HttpHandler) -> ProbeRun {
    let (host, mut is_tls, mut path) =
        (address.ip().to_string(), handler.scheme == "HTTPS", handler.path.clone());
    for _ in 0..MAX_REQUESTS {
        let request = GetRequest {
            host: &host,
            port: address.port(),
            is_tls,
            path: &path,
            headers: handler.http_headers.iter().map(|header| (&*header.name, &*header.value)).collect(),
            user_agent: "kube-probe",
            body_bytes: MAX_MESSAGE_BYTES + char::MAX.len_utf8(),
        };
        let GetReply { status, location, body } = match request.send().await {
            Ok(reply) => reply,
            Err(error) => return ProbeRun::new(false, format!("{error:#}")),
        };
        let location = location.filter(|_| matches!(status.as_u16(), 301..=303 | 307 | 308));
        match location.and_then(|location| redirect(address, is_tls, &path, &location)) {
            Some(next) => (is_tls, path) = next,
            None if (200..400).contains(&status.as_u16()) => return ProbeRun::new(true, body),
            None => {
                return ProbeRun::new(
                    false,
                    format!("HTTP probe failed with statuscode: {}", status.as_u16()),
                );
            }
        }
    }
    ProbeRun::new(false, format!("stopped after {MAX_REQUESTS} redirects"))
}

/// Returns whether the next request uses TLS, and its path. Returns `None` for another address or port.
pub(super) fn redirect(
    address: SocketAddr,
    is_tls: bool,
    from: &str,
    location: &str,
) -> Option<(bool, String)> {
    let has_scheme = location.split(['/', '?', '#']).next().is_some_and(|first| first.contains(':'));
    let url: Uri = if has_scheme {
        location.parse().ok()?
    } else if location.starts_with("//") {
        format!("{}:{location}", if is_tls { "https" } else { "http" }).parse().ok()?
    } else {
        let file = from.split('?').next().unwrap_or_default();
        let base = match location.chars().next() {
            Some('/') => "",
            Some('?') => file,
            _ => &file[..file.rfind('/').map_or(0, |at| at + 1)],
        };
        return Some((is_tls, format!("{base}{location}")));
    };
    let (is_tls, usual_port) = match url.scheme_str()? {
        "http" => (false, 80),
        "https" => (true, 443),
        _ => return None,
    };
    let ip: IpAddr = url.host()?.trim_matches(['[', ']']).parse().ok()?;
    let path = url.path_and_query().map_or("/", |path| path.as_str());
    (SocketAddr::new(ip, url.port_u16().unwrap_or(usual_port)) == address).then(|| (is_tls, path.to_owned()))
}
