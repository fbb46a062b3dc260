//! `kubectl refit`: shows what a change will do and why a rollout waits, and steers rollouts.

mod api;
mod commands;
mod connection;
mod kind;
mod manager;
mod manifest;
mod members;
mod output;
mod poll;
mod preview;
mod reported;
mod staged;
mod waiting;
mod workload;

use std::process::ExitCode;

use anyhow::Result;
use api::ApiClient;
use clap::{Parser, Subcommand};
use commands::request::Steering;
use commands::{
    canary, complete, delegate, doctor, edit, history, migrate, plan, remove, request, resize, restart, set,
    status, why,
};
use output::{Output, OutputFormat};

/// See what a change will do and why a rollout waits, for Refit's workloads
#[derive(Parser)]
#[command(name = "kubectl-refit", bin_name = "kubectl refit", version)]
#[command(after_help = "A workload is KIND/NAME or KIND NAME. The kinds are cloneset (clone), statefulset \
(asts, sts),\ndaemonset (ads, ds), sidecarset and uniteddeployment (ud).\nstatus and why also know budgets (pub), spreads (ws) and jobs.")]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
    /// Print the result for programs
    #[arg(short, long, global = true, help_heading = "Global options")]
    output: Option<OutputFormat>,
    #[command(flatten, next_help_heading = "Global options")]
    connection: connection::ConnectionFlags,
    #[command(flatten, next_help_heading = "Global options")]
    manager: manager::ManagerFlags,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Show what applying manifests would do to pods and claims; writes nothing
    Plan(plan::Args),
    /// Show a rollout, a budget, a spread or a whole namespace, or follow a rollout to its end
    Status(status::Args),
    /// Say what a workload or a budget waits for, and what would resolve it
    Why(why::Args),
    /// Stop updating further pods
    Pause(edit::Args),
    /// Go on with a paused rollout
    Resume(edit::Args),
    /// Set or raise the partition, so that only some pods get a new revision
    Canary(canary::Args),
    /// Pass the stage that a rollout is at, or else lower the partition
    Promote(edit::Promote),
    /// Fail a staged rollout, so that its pods go back to the good revision
    Abort(edit::Args),
    /// Start a failed rollout again at its first stage
    Retry(edit::Args),
    /// List the revisions, and what each changed
    History(history::Args),
    /// Go back to an earlier revision
    Undo(edit::Undo),
    /// Change a workload's template
    #[command(subcommand)]
    Set(set::SetCommand),
    /// Scale a CloneSet or StatefulSet down by exactly these pods
    Remove(remove::Args),
    /// Print the log of one of a workload's pods
    Logs(delegate::Logs),
    /// Run a command in one of a workload's pods
    Exec(delegate::ExecArgs),
    /// Restart containers in place, within maxUnavailable
    Restart(restart::Args),
    /// Turn a Deployment, StatefulSet or DaemonSet into Refit's kind, or back, with no pod restarted
    Migrate(migrate::Args),
    /// Grow the volumes of a native or Advanced StatefulSet
    Resize(resize::Args),
    /// Check an installation, or whether Refit can take over from OpenKruise
    Doctor(doctor::Args),
    /// Print a shell's completion script for kubectl-refit
    Completion { shell: clap_complete::Shell },
}

/// What every command works with.
struct Session {
    api: ApiClient,
    out: Output,
    manager: manager::ManagerFlags,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    if words.first().is_some_and(|program| program.trim_end_matches(".exe").ends_with(complete::PROGRAM)) {
        return complete::for_kubectl(&words[1..]).await;
    }
    run(Cli::parse()).await.unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

async fn run(cli: Cli) -> Result<ExitCode> {
    let Cli { command, output, connection, manager } = cli;
    let session = async || -> Result<Session> {
        Ok(Session { api: connection.connect().await?, out: Output::new(output), manager: manager.clone() })
    };
    match command {
        CliCommand::Plan(args) => return plan::run(&session().await?, &args).await,
        CliCommand::Doctor(args) => return doctor::run(&session().await?, &args).await,
        CliCommand::Logs(args) => return delegate::logs(&session().await?, &args).await,
        CliCommand::Exec(args) => return delegate::exec(&session().await?, &args).await,
        CliCommand::Status(args) => status::run(&session().await?, &args).await?,
        CliCommand::Why(args) => why::run(&session().await?, &args).await?,
        CliCommand::Pause(args) => edit::pause(&session().await?, &args, true).await?,
        CliCommand::Resume(args) => edit::pause(&session().await?, &args, false).await?,
        CliCommand::Canary(args) => canary::run(&session().await?, &args).await?,
        CliCommand::Promote(args) => edit::promote(&session().await?, &args).await?,
        CliCommand::Abort(args) => request::run(&session().await?, &args, Steering::Abort).await?,
        CliCommand::Retry(args) => request::run(&session().await?, &args, Steering::Retry).await?,
        CliCommand::History(args) => history::run(&session().await?, &args).await?,
        CliCommand::Undo(args) => edit::undo(&session().await?, &args).await?,
        CliCommand::Set(command) => set::run(&session().await?, &command).await?,
        CliCommand::Remove(args) => remove::run(&session().await?, &args).await?,
        CliCommand::Restart(args) => restart::run(&session().await?, &args).await?,
        CliCommand::Migrate(args) => migrate::run(&session().await?, &args).await?,
        CliCommand::Resize(args) => resize::run(&session().await?, &args).await?,
        CliCommand::Completion { shell } => complete::script(shell),
    }
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
#[test]
fn the_flags_are_consistent() {
    <Cli as clap::CommandFactory>::command().debug_assert();
}
