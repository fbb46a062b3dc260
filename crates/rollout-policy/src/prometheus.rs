//! Sends the queries of checks to the Prometheus that the manager's flags name.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context as _, ensure};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::{Client, Config};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prometheus::{IntCounterVec, register_int_counter_vec};
use refit_api::json::items;
use refit_runtime::client::http_service;
use refit_runtime::process::parse_duration;
use refit_runtime::{CheckQuery, MetricSource};
use serde_json::Value;
use tokio::sync::{OnceCell, Semaphore};
use tracing::warn;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// Prometheus evaluates 20 queries at a time by default, and has other users.
const QUERIES_AT_ONCE: usize = 8;

static QUERIES: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Queries of rollouts' checks, by result.";
    let queries = register_int_counter_vec!("refit_check_queries_total", help, &["result"]);
    queries.expect("the metric is registered once")
});

#[derive(clap::Args, Clone)]
pub(crate) struct CheckFlags {
    /// The Prometheus that answers the checks of rollout policies
    #[arg(long, value_name = "URL", value_parser = parse_url)]
    prometheus_url: Option<Uri>,
    /// A file with a bearer token for Prometheus
    #[arg(long, value_name = "FILE", requires = "prometheus_url", value_parser = existing_file)]
    prometheus_token_file: Option<PathBuf>,
    /// A file with the authorities of Prometheus's certificate, to trust instead of the system's
    #[arg(long, value_name = "FILE", requires = "prometheus_url", value_parser = existing_file)]
    prometheus_ca_file: Option<PathBuf>,
    /// How often each check of a running rollout is queried
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_interval)]
    check_interval: Duration,
    /// Let RolloutPolicies have checks, whose queries can read the series of every namespace
    #[arg(long, default_value_t = false)]
    namespaced_checks: bool,
}

fn parse_url(text: &str) -> anyhow::Result<Uri> {
    let url: Uri = text.parse()?;
    ensure!(
        matches!(url.scheme_str(), Some("http" | "https")),
        "expected a URL such as http://prometheus:9090"
    );
    ensure!(url.query().is_none(), "the URL must have no query");
    let has_user = url.authority().is_some_and(|authority| authority.as_str().contains('@'));
    ensure!(!has_user, "the URL must have no user; use --prometheus-token-file");
    Ok(url)
}

fn existing_file(path: &str) -> std::io::Result<PathBuf> {
    std::fs::read(path).map(|_| path.into())
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval < Duration::from_secs(1) { Err("must be at least 1s".into()) } else { Ok(interval) }
}

impl CheckFlags {
    /// Says why the checks of a policy cannot run, if they cannot.
    pub(crate) fn obstacle(&self, is_namespaced: bool) -> Option<&'static str> {
        if self.prometheus_url.is_none() {
            Some("the manager runs without --prometheus-url")
        } else if is_namespaced && !self.namespaced_checks {
            Some(
                "only a ClusterRolloutPolicy may have checks, unless the manager runs with --namespaced-checks",
            )
        } else {
            None
        }
    }

    /// kube's client is used for its TLS, which follows changes to the authorities' file.
    fn connect(&self) -> anyhow::Result<Client> {
        let mut config = Config::new(self.prometheus_url.clone().context("there is no URL")?);
        config.root_cert_file.clone_from(&self.prometheus_ca_file);
        // With no list at all, the system's authorities are loaded, and their absence is an error.
        if self.prometheus_ca_file.is_some() || config.cluster_url.scheme_str() == Some("http") {
            config.root_cert = Some(Vec::new());
        }
        Ok(Client::new(http_service(&config)?, ""))
    }
}

/// The client of Prometheus's query API.
pub(crate) struct Prometheus {
    flags: CheckFlags,
    client: OnceCell<Client>,
    turns: Semaphore,
    /// An outage is logged once, and not for every query.
    is_unreachable: AtomicBool,
}

impl MetricSource for Prometheus {
    fn interval(&self) -> Duration {
        self.flags.check_interval
    }

    fn measure<'a>(&'a self, query: &'a CheckQuery) -> BoxFuture<'a, Result<f64, String>> {
        let measure = async move {
            if let Some(obstacle) = self.flags.obstacle(query.is_from_namespace) {
                return Err(obstacle.to_owned());
            }
            let _turn = self.turns.acquire().await;
            let answer = tokio::time::timeout(TIMEOUT, self.ask(&query.text)).await;
            let answer = answer.unwrap_or_else(|_| Err("Prometheus did not answer in time".into()));
            let value = answer.as_deref().map_err(Clone::clone).and_then(number_in);
            let result = match (&answer, &value) {
                (Err(_), _) => "error",
                (_, Err(_)) => "no_data",
                (_, Ok(value)) if query.bounds.contains(value) => "within",
                (_, Ok(_)) => "outside",
            };
            QUERIES.with_label_values(&[result]).inc();
            value
        };
        measure.boxed()
    }
}

impl Prometheus {
    /// Returns `None` if the flags name no Prometheus.
    pub(crate) fn new(flags: CheckFlags) -> Option<Self> {
        // An alert can then see the first increase of each series.
        for result in ["within", "outside", "no_data", "error"] {
            QUERIES.with_label_values(&[result]);
        }
        flags.prometheus_url.as_ref()?;
        Some(Prometheus {
            flags,
            client: OnceCell::new(),
            turns: Semaphore::new(QUERIES_AT_ONCE),
            is_unreachable: false.into(),
        })
    }

    /// Returns the answer's body. Tenants see the error, so it names no address and quotes no answer.
    async fn ask(&self, query: &str) -> Result<Vec<u8>, String> {
        let unreachable = |error: &dyn std::fmt::Display| {
            if !self.is_unreachable.swap(true, Relaxed) {
                warn!("cannot query Prometheus: {error:#}");
            }
            "Prometheus cannot be reached".to_owned()
        };
        let send = async {
            let client = self.client.get_or_try_init(|| async { self.flags.connect() }).await?;
            let form = format!(
                "timeout={}&query={}",
                TIMEOUT.as_secs(),
                utf8_percent_encode(query, NON_ALPHANUMERIC)
            );
            let mut request =
                Request::post("/api/v1/query").header(CONTENT_TYPE, "application/x-www-form-urlencoded");
            // The file is read each time, since tokens are rotated.
            if let Some(file) = &self.flags.prometheus_token_file {
                let token = std::fs::read_to_string(file).context("cannot read the token")?;
                request = request.header(AUTHORIZATION, format!("Bearer {}", token.trim()));
            }
            anyhow::Ok(client.send(request.body(form.into_bytes().into())?).await?)
        };
        let response = send.await.map_err(|error| unreachable(&error))?;
        self.is_unreachable.store(false, Relaxed);
        if !response.status().is_success() {
            return Err(format!("Prometheus answered {}", response.status()));
        }
        match Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => Err("the answer has over 1 MiB".into()),
            Err(error) => Err(unreachable(&error)),
        }
    }
}

/// Returns the value of an answer that is a scalar, or a vector of one sample.
fn number_in(answer: &[u8]) -> Result<f64, String> {
    let answer: Value = serde_json::from_slice(answer).unwrap_or_default();
    if answer["status"] != "success" {
        return Err("the answer is not that of a Prometheus".into());
    }
    // Thanos and Mimir report a partial result in this way. So does Prometheus, if a remote read fails.
    let is_about_the_query =
        |warning: &Value| warning.as_str().is_some_and(|text| text.starts_with("PromQL "));
    if !items(&answer["warnings"]).iter().all(is_about_the_query) {
        return Err("the answer has a warning, and may be partial".into());
    }
    let result = items(&answer["data"]["result"]);
    let text = match (answer["data"]["resultType"].as_str(), result) {
        (Some("scalar"), [_, value]) => value,
        (Some("vector"), [sample]) => &sample["value"][1],
        (Some("vector"), []) => return Err("the query matches no series".into()),
        (Some("vector"), _) => return Err("the query gives several series; aggregate them".into()),
        _ => &Value::Null,
    };
    let number = text.as_str().and_then(|text| text.parse::<f64>().ok());
    number.filter(|number| number.is_finite()).ok_or_else(|| "the query gives no finite number".into())
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use serde_json::json;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    fn flags(line: &str) -> Result<CheckFlags, clap::Error> {
        let command = CheckFlags::augment_args(Command::new("manager").no_binary_name(true));
        CheckFlags::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)
    }

    fn query(is_from_namespace: bool) -> CheckQuery {
        CheckQuery { id: String::new(), text: "a+b&c".into(), bounds: 0.0..=1.0, pods: 1, is_from_namespace }
    }

    /// Sends one query to a server that gives this reply. Returns the result, and the request that the server got.
    async fn exchange(further_flags: &str, head: &str, body: &str) -> (Result<f64, String>, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let line =
            format!("--prometheus-url=http://{}/prefix/ {further_flags}", listener.local_addr().unwrap());
        let serve = async {
            let (mut stream, mut request) = (listener.accept().await.unwrap().0, Vec::new());
            while !request.ends_with(b"query=a%2Bb%26c") {
                assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
            }
            let reply = format!("HTTP/1.1 {head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            _ = stream.write_all(reply.as_bytes()).await;
            String::from_utf8(request).unwrap()
        };
        let (prometheus, query) = (Prometheus::new(flags(&line).unwrap()).unwrap(), query(false));
        tokio::join!(prometheus.measure(&query), serve)
    }

    #[tokio::test]
    async fn a_query_is_a_form_with_the_token_below_the_urls_path() {
        let file = std::env::temp_dir().join(format!("refit-token-{}", std::process::id()));
        std::fs::write(&file, "secret\n").unwrap();
        let answer = json!({"status": "success", "data": {"resultType": "scalar", "result": [1, "0.25"]}});
        let flag = format!("--prometheus-token-file={}", file.display());
        let (value, request) = exchange(&flag, "200 OK", &answer.to_string()).await;
        std::fs::remove_file(file).unwrap();
        assert_eq!(value, Ok(0.25));
        assert!(request.starts_with("POST /prefix/api/v1/query HTTP/1.1\r\n"), "{request}");
        assert!(request.contains("authorization: Bearer secret\r\n"), "{request}");
    }

    #[tokio::test]
    async fn of_a_bad_answer_users_see_only_the_status() {
        for (head, body, cause) in [
            ("400 Bad Request", "of another tenant", "Prometheus answered 400 Bad Request"),
            (
                "307 Temporary Redirect\r\nlocation: /elsewhere",
                "",
                "Prometheus answered 307 Temporary Redirect",
            ),
            ("200 OK", "<html>", "the answer is not that of a Prometheus"),
            ("200 OK", &" ".repeat(MAX_ANSWER_BYTES + 1), "the answer has over 1 MiB"),
        ] {
            assert_eq!(exchange("", head, body).await.0, Err(cause.into()));
        }
    }

    #[tokio::test]
    #[allow(deprecated, reason = "it is the provider that the API client links")]
    async fn only_a_server_with_a_certificate_from_the_authority_is_trusted() {
        let [own, other] =
            [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
        let key = rustls::pki_types::PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let server =
            rustls::ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
                .with_safe_default_protocol_versions()
                .unwrap()
                .with_no_client_auth()
                .with_single_cert(vec![own.cert.der().clone()], key);
        let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(server.unwrap()));
        let file = std::env::temp_dir().join(format!("refit-authority-{}", std::process::id()));
        for (authority, is_trusted) in [(&own, true), (&other, false)] {
            std::fs::write(&file, authority.cert.pem()).unwrap();
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = listener.local_addr().unwrap();
            let line = format!("--prometheus-url=https://{address} --prometheus-ca-file={}", file.display());
            let (prometheus, query) = (Prometheus::new(flags(&line).unwrap()).unwrap(), query(false));
            let shake_hands = async { acceptor.accept(listener.accept().await.unwrap().0).await.is_ok() };
            assert_eq!(tokio::join!(prometheus.measure(&query), shake_hands).1, is_trusted);
        }
        std::fs::remove_file(file).unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_silent_server_gives_no_data_and_a_tenants_query_is_not_sent() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let line = format!("--prometheus-url=http://{}", listener.local_addr().unwrap());
        let prometheus = Prometheus::new(flags(&line).unwrap()).unwrap();
        assert!(prometheus.measure(&query(true)).await.unwrap_err().ends_with("--namespaced-checks"));
        assert!(prometheus.measure(&query(false)).await.unwrap_err().starts_with("Prometheus "));
    }

    #[test]
    fn only_one_finite_number_is_a_result() {
        let read = |kind: &str, result: Value, warnings: &[&str]| {
            let data = json!({"resultType": kind, "result": result});
            number_in(json!({"status": "success", "data": data, "warnings": warnings}).to_string().as_bytes())
                .ok()
        };
        let sample = |value: &str| json!({"metric": {}, "value": [1, value]});
        assert_eq!(
            read("vector", json!([sample("1e-3")]), &["PromQL info: it might not be a counter"]),
            Some(0.001)
        );
        assert_eq!(read("vector", json!([sample("0")]), &["a store is down"]), None);
        for samples in [&[][..], &["1", "1"], &["NaN"], &["+Inf"]] {
            assert_eq!(
                read("vector", samples.iter().copied().map(sample).collect(), &[]),
                None,
                "{samples:?}"
            );
        }
        assert_eq!(read("string", json!([1, "1"]), &[]), None);
    }

    #[test]
    fn flags_that_could_not_work_are_refused() {
        for line in [
            "--prometheus-url=prometheus:9090",
            "--prometheus-url=http://me:secret@prometheus",
            "--prometheus-url=http://prometheus/?a=b",
            "--prometheus-url=https://prometheus --prometheus-ca-file=/no/such/file",
            "--prometheus-token-file=Cargo.toml",
            "--check-interval=0",
        ] {
            assert!(flags(line).is_err(), "{line}");
        }
        assert!(flags("").unwrap().obstacle(false).unwrap().ends_with("--prometheus-url"));
    }
}
