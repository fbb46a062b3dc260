use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use super::InertFlag;

const STDERR_ONLY: &str = "logs always go to standard error";
const FIXED_FORMAT: &str = "only --v and --logging-format shape the logs";

/// The flags of Kubernetes' logging library, other than `--v`.
pub const KLOG_FLAGS: &[InertFlag] = &[
    InertFlag::switch("logtostderr", STDERR_ONLY),
    InertFlag::switch("alsologtostderr", STDERR_ONLY),
    InertFlag::switch("one_output", STDERR_ONLY),
    InertFlag::with_value("stderrthreshold", STDERR_ONLY),
    InertFlag::with_value("log_dir", STDERR_ONLY),
    InertFlag::with_value("log_file", STDERR_ONLY),
    InertFlag::with_value("log_file_max_size", STDERR_ONLY),
    InertFlag::with_value("log-flush-frequency", "logs are not buffered"),
    InertFlag::switch("add_dir_header", FIXED_FORMAT),
    InertFlag::switch("skip_headers", FIXED_FORMAT),
    InertFlag::switch("skip_log_headers", FIXED_FORMAT),
    InertFlag::with_value("log_backtrace_at", FIXED_FORMAT),
    InertFlag::with_value("vmodule", FIXED_FORMAT),
];

#[derive(clap::Args, Debug)]
pub struct LogFlags {
    /// Verbosity: 5 adds debug messages, 6 traces
    #[arg(long = "v", value_name = "LEVEL", default_value_t = 0)]
    verbosity: u32,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    logging_format: LogFormat,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Sends this process's logs, panics included, to standard error.
    pub fn install(&self) {
        // Charts pass --v=4 in production, so that level must stay quiet.
        let level = match self.verbosity {
            0..=4 => LevelFilter::INFO,
            5 => LevelFilter::DEBUG,
            _ => LevelFilter::TRACE,
        };
        let filter = Targets::new()
            .with_default(LevelFilter::WARN)
            .with_target("refit", level)
            // The Kubernetes client logs whole responses that it cannot decode, Secrets included.
            .with_target("kube_client", LevelFilter::OFF);
        let registry = tracing_subscriber::registry().with(filter);
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        match self.logging_format {
            LogFormat::Text => registry.with(lines).init(),
            LogFormat::Json => registry.with(lines.json().flatten_event(true).with_span_list(false)).init(),
        }
        std::panic::set_hook(Box::new(|panic| tracing::error!(panic = panic.to_string(), "a task panicked")));
    }
}
