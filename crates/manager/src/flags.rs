//! The command line: OpenKruise's flags, and a few more.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use refit_runtime::Settings;
use refit_runtime::process::{
    InertFlag, KLOG_FLAGS, ListenAddress, LogFlags, parse_duration, parse_flags, parse_rate,
};

use crate::election::ElectionFlags;
use crate::hooks::ChartHook;

const NO_PROFILER: &str = "Refit has no Go profiler";

const INERT_FLAGS: &[InertFlag] = &[
    InertFlag::switch("enable-pprof", NO_PROFILER),
    InertFlag::with_value("pprof-addr", NO_PROFILER),
    InertFlag::switch("allow-privileged", "the API server's own setting decides, as it validates templates"),
    InertFlag::switch("disable-no-deepcopy", "cached objects are immutable, so they are never copied"),
    InertFlag::with_value("protection-log-path", "refused deletions are logged to standard error"),
];

/// This is an alias, since clap would take a plain `Option` for an optional flag.
type OptionalAddress = Option<ListenAddress>;

/// Runs Refit's controllers and webhooks
#[derive(Parser)]
#[command(name = "refit-manager", version, disable_help_subcommand = true)]
pub(crate) struct Flags {
    /// Features to turn on or off, as Name=true,Other=false; may be repeated
    #[arg(long)]
    pub(crate) feature_gates: Vec<String>,
    /// The cluster to use; else KUBECONFIG, else the pod's service account
    #[arg(long)]
    pub(crate) kubeconfig: Option<PathBuf>,
    /// Watch only this namespace
    #[arg(long)]
    pub(crate) namespace: Option<String>,
    /// Further namespaces whose pods reach no webhook, as one,another; may be repeated
    #[arg(long, value_delimiter = ',')]
    pub(crate) exempt_namespaces: Vec<String>,
    /// Whether CRDs that are restored after an uninstall serve every API version; else as they did before it
    #[arg(long)]
    pub(crate) serve_all_versions: Option<bool>,
    /// Where /metrics is served; 0 for nowhere
    #[arg(long, default_value = ":8080", value_parser = ListenAddress::parse_optional)]
    pub(crate) metrics_addr: OptionalAddress,
    /// Where /healthz and /readyz are served; 0 for nowhere
    #[arg(long, default_value = ":8000", value_parser = ListenAddress::parse_optional)]
    pub(crate) health_probe_addr: OptionalAddress,
    /// Exit if the caches are not filled and have made no progress for this long
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    pub(crate) controller_cache_sync_timeout: Duration,
    /// Exit if the webhooks are not ready after this long
    #[arg(long, default_value = "60s", value_parser = parse_duration)]
    pub(crate) webhook_initialize_timeout: Duration,
    /// How often every object is looked at even if nothing changed; 0 for never
    #[arg(long, default_value = "10h", value_parser = parse_duration)]
    sync_period: Duration,
    /// How many requests the controllers may have under way at once
    #[arg(long, default_value_t = Settings::default().max_in_flight, value_parser = count())]
    max_requests_in_flight: usize,
    /// The controllers' requests per second; 0 or less for no fixed rate
    #[arg(long, default_value_t = 0.0, value_parser = parse_rate)]
    rest_config_qps: f64,
    /// How many requests may exceed that rate in a burst
    #[arg(long, default_value_t = 50)]
    rest_config_burst: u32,
    /// How long a write with an unknown outcome is sent again
    #[arg(long, default_value = "5m", value_parser = parse_duration)]
    expectation_timeout: Duration,
    /// The first delay before an object that failed is tried again
    #[arg(long, default_value = "5ms", value_parser = parse_duration)]
    rate_limiter_base_delay: Duration,
    /// The longest such delay
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    rate_limiter_max_delay: Duration,
    /// Retries per second, shared equally by the namespaces that have failures
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    rate_limiter_qps: u32,
    /// How many retries may exceed that rate in a burst
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    rate_limiter_bucket_size: u32,
    #[command(flatten)]
    pub(crate) election: ElectionFlags,
    #[command(flatten)]
    pub(crate) log: LogFlags,
    #[command(subcommand)]
    pub(crate) command: Option<ManagerCommand>,
    /// The whole parsed command line, which also holds the features' flags and the inert flags.
    #[arg(skip)]
    pub(crate) matches: ArgMatches,
}

#[derive(Subcommand)]
pub(crate) enum ManagerCommand {
    /// Write the manifests that derive from the code
    #[command(hide = true)]
    Generate { repository: PathBuf },
    #[command(flatten)]
    ChartHook(ChartHook),
}

impl Flags {
    pub(crate) fn read(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, clap::Error> {
        let matches = parse_flags(full_command(), args)?;
        let flags = Self::from_arg_matches(&matches)?;
        Ok(Self { matches, ..flags })
    }

    pub(crate) fn log_inert(&self) {
        inert_flags().for_each(|flag| flag.log_if_given(&self.matches));
    }

    pub(crate) fn settings(&self, own_namespace: String) -> Settings {
        Settings {
            namespace: own_namespace,
            exempt_namespaces: self.exempt_namespaces.clone(),
            max_in_flight: self.max_requests_in_flight,
            qps: Some(self.rest_config_qps).filter(|qps| *qps > 0.0),
            burst: self.rest_config_burst.max(1),
            retry_base_delay: self.rate_limiter_base_delay,
            retry_max_delay: self.rate_limiter_max_delay,
            retry_qps: self.rate_limiter_qps.into(),
            retry_burst: self.rate_limiter_bucket_size,
            sync_period: Some(self.sync_period).filter(|period| !period.is_zero()),
            write_timeout: self.expectation_timeout,
        }
    }
}

fn full_command() -> clap::Command {
    refit_suite::add_flags(Flags::command()).args(inert_flags().map(|flag| flag.to_arg()))
}

/// Returns the flags that are accepted without effect.
fn inert_flags() -> impl Iterator<Item = &'static InertFlag> {
    KLOG_FLAGS.iter().chain(INERT_FLAGS)
}

fn count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=10_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Flags, clap::Error> {
        Flags::read(format!("manager {line}").split_whitespace())
    }

    #[test]
    fn the_arguments_of_openkruises_chart_are_understood() {
        let flags = read(
            "--enable-leader-election --metrics-addr=:8080 --health-probe-addr=:8000 --logtostderr=true \
             --leader-election-namespace=kruise-system --v=4 --feature-gates=ImagePullJobGate=true \
             --sync-period=0 --pprof-addr=localhost:8090 -cloneset-workers 7 --sidecarset-workers=9",
        )
        .unwrap();
        assert_eq!(flags.settings(String::new()).sync_period, None);
        assert_eq!(flags.matches.get_one::<usize>("cloneset-workers"), Some(&7));
    }

    #[test]
    fn every_workers_flag_of_openkruise_is_understood() {
        let kinds = "advancedcronjob broadcastjob cloneset crr daemonset imagepulljob \
            nodeimage nodepodprobe persistentpodstate podprobemarker resourcedistribution \
            sidecarset sidecarterminator statefulset uniteddeployment workloadspread";
        for kind in kinds.split(' ') {
            assert!(read(&format!("--{kind}-workers=2")).is_ok(), "{kind}");
        }
    }

    #[test]
    fn there_is_no_fixed_rate_unless_one_is_set() {
        let qps = |line| read(line).unwrap().settings(String::new()).qps;
        assert_eq!(
            [qps(""), qps("--rest-config-qps -1"), qps("--rest-config-qps=30")],
            [None, None, Some(30.0)]
        );
    }

    #[test]
    fn a_value_that_would_stall_the_controllers_is_refused() {
        for line in ["--cloneset-workers=0", "--max-requests-in-flight=0", "--rest-config-qps=NaN"] {
            assert!(read(line).is_err(), "{line}");
        }
    }

    #[test]
    fn every_flag_is_documented() {
        let page = include_str!("../../../docs/operations.md");
        for flag in full_command().get_arguments().filter_map(clap::Arg::get_long) {
            let in_a_list =
                flag.strip_suffix("-workers").is_some_and(|name| page.contains(&format!("`{name}`")));
            assert!(in_a_list || page.contains(&format!("`--{flag}`")), "{flag}");
        }
    }
}
