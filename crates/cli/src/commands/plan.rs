//! `plan`: what applying manifests would do.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use crate::api::{ApiClient, items, text};
use crate::kind::SupportedKind;
use crate::manifest::{self, ManifestObject, apply};
use crate::output::text::counted;
use crate::preview::{Preview, Previews};
use crate::{Session, output};

/// The exit code for `--fail-on-recreate`. An error exits with 1 and a misuse with 2, so a pipeline can tell them apart.
const WOULD_RECREATE: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A manifest, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, required = true, value_name = "FILE", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// Also read the folders within a folder
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Exit with 3 if any pod would be recreated, even if only after a resume or a promotion
    #[arg(long)]
    fail_on_recreate: bool,
    #[command(flatten)]
    apply: apply::ApplyFlags,
}

pub(crate) async fn run(session: &Session, args: &Args) -> Result<ExitCode> {
    let (api, manifests) = (&session.api, manifest::read(&args.filename, args.recursive)?);
    ensure!(!manifests.is_empty(), "there are no objects to plan for");
    // This read makes an unreachable cluster one error, instead of one for each object.
    api.get("/version").await?;
    let settings = session.manager.settings(api).await?;
    let (mut previews, mut has_failed) = (Previews::default(), false);
    for manifest in &manifests {
        let field = |pointer| text(&manifest.object, pointer);
        let preview = async {
            let Some(kind) = SupportedKind::of_manifest(field("/apiVersion"), field("/kind")) else {
                refuse_misspelling(api, manifest).await?;
                previews.skipped.push(format!("{}/{}", field("/kind"), field("/metadata/name")));
                return Ok(Vec::new());
            };
            let (before, after) = apply::dry_run(api, &args.apply, kind, manifest).await?;
            Preview::of(session, settings, before.as_ref(), &after).await
        };
        match preview.await {
            Ok(found) => previews.workloads.extend(found),
            Err(error) => {
                output::error(&format!("{error:#}"));
                has_failed = true;
            }
        }
    }
    session.out.report(&previews);
    Ok(match previews.workloads.iter().map(Preview::recreations).sum() {
        _ if has_failed => ExitCode::FAILURE,
        count @ 1.. if args.fail_on_recreate => {
            output::error(&format!("{} would be recreated", counted(count, "pod")));
            WOULD_RECREATE.into()
        }
        _ => ExitCode::SUCCESS,
    })
}

/// Fails for a workload whose kind or apiVersion is misspelt. If it were skipped, `--fail-on-recreate` would miss it.
async fn refuse_misspelling(api: &ApiClient, manifest: &ManifestObject) -> Result<()> {
    let [api_version, kind] = ["/apiVersion", "/kind"].map(|field| text(&manifest.object, field));
    let is_ours = SupportedKind::ALL.iter().any(|own| own.resource().kind == kind && own.native().is_none());
    if !is_ours && !api_version.contains("kruise") {
        return Ok(());
    }
    let is_well_formed = api_version.split('/').all(refit_api::names::is_dns_subdomain);
    let served = if is_well_formed { api.find(&format!("/apis/{api_version}")).await? } else { None };
    let served = served.with_context(|| {
        format!("{}: apiVersion: {api_version:?} is not served", manifest.place_of("apiVersion"))
    })?;
    let is_known = items(&served, "/resources").iter().any(|resource| resource["kind"] == kind);
    ensure!(is_known, "{}: kind: {api_version} has no kind {kind:?}", manifest.place_of("kind"));
    Ok(())
}
