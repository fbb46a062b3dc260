//! `set image`, `set env` and `set resources`: change the containers in a workload's template.

use anyhow::{Context, Result, bail, ensure};
use refit_api::Quantity;
use serde_json::{Value, json};

use super::edit::{DryRun, save};
use crate::Session;
use crate::api::{items, remove, text};
use crate::kind::{WorkloadArgument, WorkloadReference, assignments};
use crate::workload::WorkloadObject;

#[derive(clap::Subcommand)]
pub(crate) enum SetCommand {
    /// Change containers' images
    Image(SetImage),
    /// Set or remove environment variables
    Env(SetEnv),
    /// Set or remove requests and limits
    Resources(SetResources),
}

#[derive(clap::Args)]
pub(crate) struct SetImage {
    /// The workload, then CONTAINER=IMAGE for each container; * stands for all
    #[arg(required = true, value_name = "WORKLOAD CONTAINER=IMAGE")]
    words: Vec<String>,
    #[command(flatten)]
    mode: DryRun,
}

#[derive(clap::Args)]
pub(crate) struct SetEnv {
    /// The workload, then NAME=VALUE to set a variable, or NAME- to remove it
    #[arg(required = true, value_name = "WORKLOAD NAME=VALUE")]
    words: Vec<String>,
    #[command(flatten)]
    containers: ContainerChoice,
    #[command(flatten)]
    mode: DryRun,
}

#[derive(clap::Args)]
pub(crate) struct SetResources {
    #[command(flatten)]
    target: WorkloadArgument,
    /// Such as cpu=100m,memory=256Mi; cpu- removes one
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',', required_unless_present = "limits")]
    requests: Vec<String>,
    /// Such as cpu=1,memory=512Mi; cpu- removes one
    #[arg(long, value_name = "RESOURCE=AMOUNT", value_delimiter = ',')]
    limits: Vec<String>,
    #[command(flatten)]
    containers: ContainerChoice,
    #[command(flatten)]
    mode: DryRun,
}

#[derive(clap::Args)]
struct ContainerChoice {
    /// The containers to change; else all but the init containers
    #[arg(short = 'c', long = "containers", alias = "container", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

/// A name, with its new value or with `None` to remove it.
type Change<'a> = (&'a str, Option<&'a str>);

pub(crate) async fn run(session: &Session, command: &SetCommand) -> Result<()> {
    let api = &session.api;
    match command {
        SetCommand::Image(args) => {
            let (reference, rest) = WorkloadReference::take(&args.words)?;
            let images = assignments(rest, "CONTAINER=IMAGE")?;
            let workload = WorkloadObject::get(api, &reference).await?;
            save(session, &args.mode, &workload, with_images(&workload, &images)?, "image updated").await
        }
        SetCommand::Env(args) => {
            let (reference, rest) = WorkloadReference::take(&args.words)?;
            ensure!(!rest.is_empty(), "expected at least one NAME=VALUE or NAME-");
            let variables = changes(rest, "NAME=VALUE or NAME-")?;
            let workload = WorkloadObject::get(api, &reference).await?;
            let edited = with_containers(&workload, &args.containers.names, |container| {
                set_env(container, &variables)
            })?;
            save(session, &args.mode, &workload, edited, "env updated").await
        }
        SetCommand::Resources(args) => {
            let (requests, limits) =
                (amounts(&args.requests).context("--requests")?, amounts(&args.limits).context("--limits")?);
            let workload = WorkloadObject::get(api, &args.target.reference()?).await?;
            let edited = with_containers(&workload, &args.containers.names, |container| {
                set_amounts(container, "requests", &requests);
                set_amounts(container, "limits", &limits);
            })?;
            save(session, &args.mode, &workload, edited, "resources updated").await
        }
    }
}

/// Splits words such as `A=1` and `B-`. `form` shows what is expected.
fn changes<'a>(words: &'a [String], form: &str) -> Result<Vec<Change<'a>>> {
    let mut changes = Vec::<Change<'a>>::new();
    for word in words {
        let assignment = word.split_once('=').map(|(name, value)| (name, Some(value)));
        let change = assignment
            .or(word.strip_suffix('-').map(|name| (name, None)))
            .filter(|(name, _)| !name.is_empty());
        let change = change.with_context(|| format!("expected {form}, but got {word:?}"))?;
        ensure!(changes.iter().all(|(name, _)| *name != change.0), "{} is given twice", change.0);
        changes.push(change);
    }
    Ok(changes)
}

fn amounts(words: &[String]) -> Result<Vec<Change<'_>>> {
    let changes = changes(words, "RESOURCE=AMOUNT or RESOURCE-")?;
    for (name, amount) in changes.iter().filter_map(|(name, amount)| Some((name, (*amount)?))) {
        ensure!(
            amount.parse::<Quantity>().is_ok(),
            "{name}: {amount:?} is not an amount, such as 100m or 256Mi"
        );
    }
    Ok(changes)
}

/// Returns the JSON pointers to the containers of a name. `*` stands for all, including init containers.
fn containers_named(workload: &WorkloadObject, wanted: &str) -> Result<Vec<String>> {
    let spec = workload.pod_spec();
    let all = ["containers", "initContainers"].into_iter().flat_map(|list| {
        let pointer = format!("{spec}/{list}");
        let containers = items(&workload.json, &pointer).iter().enumerate();
        containers.map(move |(at, container)| (format!("{pointer}/{at}"), text(container, "/name")))
    });
    let (chosen, others): (Vec<_>, Vec<_>) = all.partition(|(_, name)| wanted == "*" || *name == wanted);
    if chosen.is_empty() {
        let names: Vec<_> = others.iter().map(|(_, name)| *name).collect();
        bail!("{workload} has no container {wanted}; it has {}", names.join(", "));
    }
    Ok(chosen.into_iter().map(|(pointer, _)| pointer).collect())
}

fn edit_named(
    workload: &WorkloadObject,
    edited: &mut Value,
    name: &str,
    edit: impl Fn(&mut Value),
) -> Result<()> {
    for pointer in containers_named(workload, name)? {
        edited.pointer_mut(&pointer).filter(|container| container.is_object()).map(&edit);
    }
    Ok(())
}

pub(super) fn with_images(workload: &WorkloadObject, images: &[(&str, &str)]) -> Result<Value> {
    let mut edited = workload.json.clone();
    for (name, image) in images {
        ensure!(!image.contains(char::is_whitespace), "{image:?} is not an image");
        edit_named(workload, &mut edited, name, |container| container["image"] = (*image).into())?;
    }
    Ok(edited)
}

fn with_containers(workload: &WorkloadObject, names: &[String], edit: impl Fn(&mut Value)) -> Result<Value> {
    let names: Vec<_> = match names {
        [] => workload.containers().into_iter().map(|(name, _)| name).collect(),
        names => names.iter().map(String::as_str).collect(),
    };
    ensure!(!names.is_empty(), "{workload} has only init containers; name them with -c");
    let mut edited = workload.json.clone();
    names.into_iter().try_for_each(|name| edit_named(workload, &mut edited, name, &edit))?;
    Ok(edited)
}

/// A variable keeps its place, because a later one may refer to it as `$(NAME)`.
fn set_env(container: &mut Value, changes: &[Change<'_>]) {
    let mut env = items(container, "/env").to_vec();
    for (name, value) in changes {
        let Some(value) = value else {
            env.retain(|variable| variable["name"] != *name);
            continue;
        };
        if env.iter().all(|variable| variable["name"] != *name) {
            env.push(json!({"name": name}));
        }
        for variable in env.iter_mut().filter(|variable| variable["name"] == *name) {
            if text(variable, "/value") != *value || !variable["valueFrom"].is_null() {
                *variable = json!({"name": name, "value": value});
            }
        }
    }
    if env != items(container, "/env") {
        json_patch::merge(container, &json!({"env": Some(env).filter(|env| !env.is_empty())}));
    }
}

fn set_amounts(container: &mut Value, section: &str, changes: &[Change<'_>]) {
    for (name, amount) in changes {
        let present = Quantity::from_json(&container["resources"][section][name]);
        match amount {
            None => drop(remove(container, &format!("/resources/{section}"), name)),
            Some(amount) if amount.parse().ok() == present => {}
            Some(amount) => json_patch::merge(container, &json!({"resources": {section: {*name: amount}}})),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kind::SupportedKind;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(String::from).collect()
    }

    fn sidecars() -> WorkloadObject {
        let spec =
            json!({"containers": [{"name": "a"}, {"name": "b"}], "initContainers": [{"name": "init"}]});
        WorkloadObject::new(SupportedKind::SidecarSet, json!({"metadata": {"name": "web"}, "spec": spec}))
            .unwrap()
    }

    #[test]
    fn an_image_goes_to_the_named_container_or_to_all() {
        let edited = with_images(&sidecars(), &[("*", "x:1"), ("b", "y:2")]).unwrap();
        let images = ["containers/0", "containers/1", "initContainers/0"];
        assert_eq!(images.map(|at| text(&edited, &format!("/spec/{at}/image"))), ["x:1", "y:2", "x:1"]);
        assert!(
            with_images(&sidecars(), &[("c", "x")]).unwrap_err().to_string().ends_with("it has a, b, init")
        );
    }

    #[test]
    fn init_containers_change_only_by_name() {
        let changed = |names: &[String]| {
            let edited =
                with_containers(&sidecars(), names, |container| container["tty"] = true.into()).unwrap();
            ["containers/0", "containers/1", "initContainers/0"]
                .map(|at| edited.pointer(&format!("/spec/{at}/tty")).is_some())
        };
        assert_eq!(changed(&[]), [true, true, false]);
        assert_eq!(changed(&words("init b")), [false, true, true]);
    }

    #[test]
    fn a_variable_keeps_its_place_and_loses_its_source() {
        let mut container =
            json!({"env": [{"name": "A", "valueFrom": {}}, {"name": "B", "value": "$(A)"}, {"name": "C"}]});
        set_env(&mut container, &changes(&words("D=x=y- A= C-"), "").unwrap());
        let expected = json!([{"name": "A", "value": ""}, {"name": "B", "value": "$(A)"}, {"name": "D", "value": "x=y-"}]);
        assert_eq!(container["env"], expected);
        set_env(&mut container, &changes(&words("A- B- D- E-"), "").unwrap());
        assert_eq!(container, json!({}));
    }

    #[test]
    fn amounts_are_merged_and_an_equal_one_changes_nothing() {
        let mut container = json!({"resources": {"limits": {"cpu": "1", "memory": "1Gi"}}});
        set_amounts(
            &mut container,
            "limits",
            &amounts(&words("cpu=1000m memory- example.com/gpu=1")).unwrap(),
        );
        set_amounts(&mut container, "requests", &amounts(&words("cpu-")).unwrap());
        assert_eq!(container, json!({"resources": {"limits": {"cpu": "1", "example.com/gpu": "1"}}}));
        for wrong in ["cpu", "=1", "-", "cpu=", "memory=1GB", "cpu=1 cpu-"] {
            assert!(amounts(&words(wrong)).is_err(), "{wrong}");
        }
    }
}
