//! The command line: OpenKruise's flags, and a few more.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use refit_runtime::Settings;
use refit_runtime::process::{InertFlag, KLOG_FLAGS, ListenAddress, LogFlags, parse_flags, parse_rate};

const NO_PROFILER: &str = "Refit has no Go profiler";

const INERT_FLAGS: &[InertFlag] =
    &[InertFlag::switch("enable-pprof", NO_PROFILER), InertFlag::with_value("pprof-addr", NO_PROFILER)];

/// Where runtimes put their sockets, in the order in which they are tried. The socket of k3s and RKE2 comes first, since
/// their nodes may also have a containerd that the kubelet does not use.
const USUAL_SOCKETS: [&str; 7] = [
    "k3s/containerd/containerd.sock",
    "containerd.sock",
    "containerd/containerd.sock",
    "crio.sock",
    "crio/crio.sock",
    "cri-dockerd.sock",
    "cri-dockerd/cri-dockerd.sock",
];

/// This alias is needed because clap would take a plain `Option` for an optional flag.
type ProbeAddress = Option<ListenAddress>;

/// Restarts containers, pulls images and runs probes on the node that NODE_NAME names
#[derive(Parser)]
#[command(name = "refit-daemon", version)]
pub(crate) struct Flags {
    /// Features to turn on or off, as Name=true,Other=false; may be repeated
    #[arg(long)]
    pub(crate) feature_gates: Vec<String>,
    /// The cluster to use; else KUBECONFIG, else the pod's service account
    #[arg(long)]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// Where /healthz, /readyz and /metrics are served; 0 for nowhere
    #[arg(long, default_value = ":10221", value_parser = ListenAddress::parse_optional)]
    pub(crate) addr: ProbeAddress,
    /// The folder that holds the container runtime's socket
    #[arg(long, default_value = "/hostvarrun")]
    socket_dir: PathBuf,
    /// The socket within that folder; else those of containerd, CRI-O and cri-dockerd are tried
    #[arg(long, default_value = "")]
    socket_file: String,
    /// Writes to the API server per second; 0 or less for no fixed rate
    #[arg(long, default_value_t = 0.0, value_parser = parse_rate)]
    rest_config_qps: f64,
    /// How many writes may exceed that rate in a burst; 0 for the default
    #[arg(long, default_value_t = 0)]
    rest_config_burst: u32,
    /// How many probes may run at once beyond the 4 that each namespace can always run
    #[arg(long, default_value_t = 32)]
    pub(crate) shared_probe_slots: u16,
    #[command(flatten)]
    pub(crate) images: crate::images::ImageFlags,
    #[command(flatten)]
    pub(crate) log: LogFlags,
    #[arg(skip)]
    matches: ArgMatches,
}

impl Flags {
    pub(crate) fn read(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, clap::Error> {
        let matches = parse_flags(Self::command().args(inert_flags().map(InertFlag::to_arg)), args)?;
        let flags = Self::from_arg_matches(&matches)?;
        Ok(Self { matches, ..flags })
    }

    pub(crate) fn log_inert(&self) {
        inert_flags().for_each(|flag| flag.log_if_given(&self.matches));
    }

    pub(crate) fn sockets(&self) -> Vec<PathBuf> {
        match self.socket_file.trim_start_matches('/') {
            "" => USUAL_SOCKETS.iter().map(|name| self.socket_dir.join(name)).collect(),
            name => vec![self.socket_dir.join(name)],
        }
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            // Each request in flight takes a connection, with its buffers.
            max_in_flight: 4,
            qps: Some(self.rest_config_qps).filter(|qps| *qps > 0.0),
            burst: if self.rest_config_burst == 0 { 10 } else { self.rest_config_burst },
            retry_base_delay: Duration::from_millis(50),
            retry_max_delay: Duration::from_secs(10),
            ..Settings::default()
        }
    }
}

fn inert_flags() -> impl Iterator<Item = &'static InertFlag> {
    KLOG_FLAGS.iter().chain(INERT_FLAGS)
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn read(line: &str) -> Flags {
        Flags::read(format!("daemon {line}").split_whitespace()).unwrap()
    }

    #[test]
    fn the_arguments_of_openkruises_chart_are_understood() {
        let flags = read(
            "--logtostderr=true --v=4 --addr=:10221 --feature-gates=ImagePullJobGate=true --socket-file= \
             --enable-pprof=true --pprof-addr=localhost:10222 --max-workers-for-pull-image=-1",
        );
        assert_eq!(flags.sockets().len(), USUAL_SOCKETS.len());
    }

    #[test]
    fn every_flag_is_documented() {
        let page = include_str!("../../../docs/node-daemon.md");
        for flag in Flags::command().get_arguments().filter_map(clap::Arg::get_long) {
            assert!(page.contains(&format!("`--{flag}`")), "{flag}");
        }
    }

    #[test]
    fn a_named_socket_is_the_only_one_tried_and_lies_in_the_folder() {
        for name in ["k3s/c.sock", "/k3s/c.sock"] {
            let flags = read(&format!("--socket-dir=/sockets --socket-file={name}"));
            assert_eq!(flags.sockets(), [Path::new("/sockets/k3s/c.sock")]);
        }
    }
}
