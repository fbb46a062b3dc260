//! Reads the same fields as the JSON decoder, by their tags in Kubernetes' `core/v1/generated.proto`.

use anyhow::Result;

use super::wire::{
    ClaimSource, Condition, Container, ContainerState, ContainerStatus, CpuAndMemory, Exit, Gate, Pod, Port,
    Reference, Requirement, ResizePolicy, Resources, Spec, StateDetail, Status, Term, ValueFrom, Variable,
    Volume,
};
use crate::protobuf::Field;
use crate::{Text, WireMeta};

pub(super) fn pod(pod: Field<'_>) -> Result<Pod<'_>> {
    Ok(Pod {
        metadata: WireMeta::from_protobuf(pod)?,
        spec: spec(pod.at(&[2])?)?,
        status: status(pod.at(&[3])?)?,
    })
}

fn spec(message: Field<'_>) -> Result<Spec<'_>> {
    message.read(|spec: &mut Spec<'_>, tag, field| {
        match tag {
            1 => spec.volumes.extend(field.find(&[2, 10, 1])?.map(|name| Volume {
                persistent_volume_claim: Some(ClaimSource { claim_name: (*name.text()).into() }),
            })),
            2 => spec.containers.push(container(field)?),
            3 => spec.restart_policy = field.text(),
            4 => spec.termination_grace_period_seconds = Some(field.int()),
            10 => spec.node_name = unless_empty(field),
            11 => spec.host_network = field.is_true(),
            18 => spec.affinity.node_affinity.required.node_selector_terms = Some(terms(field.at(&[1, 1])?)?),
            20 => spec.init_containers.push(container(field)?),
            28 => spec.readiness_gates.push(Gate { condition_type: field.at(&[1])?.text() }),
            34 => spec.ephemeral_containers.push(container(field.at(&[1])?)?),
            _ => {}
        }
        Ok(())
    })
}

fn terms(selector: Field<'_>) -> Result<Vec<Term<'_>>> {
    let match_fields = |term| repeated(term, 2, requirement);
    repeated(selector, 1, |term| Ok(Term { match_fields: match_fields(term)? }))
}

fn requirement(message: Field<'_>) -> Result<Requirement<'_>> {
    let (key, operator) = message.pair()?;
    Ok(Requirement { key, operator, values: repeated(message, 3, |value| Ok(value.text()))? })
}

fn container(message: Field<'_>) -> Result<Container<'_>> {
    message.read(|container: &mut Container<'_>, tag, field| {
        match tag {
            1 => container.name = field.text(),
            2 => container.image = field.text(),
            6 => container.ports.push(Port {
                name: field.at(&[1])?.text(),
                container_port: field.at(&[3])?.int(),
                protocol: field.at(&[4])?.text(),
            }),
            7 => container.env.push(variable(field)?),
            8 => container.resources = resources(field)?,
            23 => {
                let (resource_name, restart_policy) = field.pair()?;
                container.resize_policy.push(ResizePolicy { resource_name, restart_policy });
            }
            24 => container.restart_policy = field.text(),
            _ => {}
        }
        Ok(())
    })
}

fn variable(message: Field<'_>) -> Result<Variable<'_>> {
    let source = message.at(&[3])?;
    let value_from = ValueFrom {
        field_ref: Reference { field_path: source.at(&[1, 2])?.text(), ..Reference::default() },
        config_map_key_ref: Reference { key: source.at(&[3, 2])?.text(), ..Reference::default() },
    };
    let name = message.at(&[1])?.text();
    // No other value is looked at, and a value may be long.
    let value = if name.starts_with("KRUISE_") { message.at(&[2])? } else { Field::default() };
    Ok(Variable { name, value: value.text(), value_from })
}

fn resources(message: Field<'_>) -> Result<Resources<'_>> {
    message.read(|resources: &mut Resources<'_>, tag, entry| {
        let CpuAndMemory { cpu, memory } = match tag {
            1 => &mut resources.limits,
            2 => &mut resources.requests,
            _ => return Ok(()),
        };
        match entry.at(&[1])?.bytes() {
            b"cpu" => *cpu = Some(entry.at(&[2, 1])?.text()),
            b"memory" => *memory = Some(entry.at(&[2, 1])?.text()),
            _ => {}
        }
        Ok(())
    })
}

fn status(message: Field<'_>) -> Result<Status<'_>> {
    message.read(|status: &mut Status<'_>, tag, field| {
        match tag {
            1 => status.phase = field.text(),
            2 => status.conditions.push(condition(field)?),
            6 => status.pod_ip = field.text(),
            8 => status.container_statuses.push(container_status(field)?),
            10 => status.init_container_statuses.push(container_status(field)?),
            13 => status.ephemeral_container_statuses.push(container_status(field)?),
            14 => status.resize = field.text(),
            17 => status.observed_generation = field.int(),
            _ => {}
        }
        Ok(())
    })
}

fn condition(message: Field<'_>) -> Result<Condition<'_>> {
    message.read(|condition: &mut Condition<'_>, tag, field| {
        match tag {
            1 => condition.kind = field.text(),
            2 => condition.status = field.text(),
            4 => condition.last_transition_time = field.time()?,
            5 => condition.reason = field.text(),
            6 => condition.message = field.text(),
            7 => condition.observed_generation = Some(field.int()).filter(|generation| *generation != 0),
            _ => {}
        }
        Ok(())
    })
}

fn container_status(message: Field<'_>) -> Result<ContainerStatus<'_>> {
    message.read(|status: &mut ContainerStatus<'_>, tag, field| {
        match tag {
            1 => status.name = field.text(),
            2 => status.state = state(field)?,
            3 => status.last_state = state(field)?,
            4 => status.ready = field.is_true(),
            5 => status.restart_count = field.int(),
            6 => status.image = field.text(),
            7 => status.image_id = field.text(),
            8 => status.container_id = field.text(),
            11 => status.resources = Some(resources(field)?),
            _ => {}
        }
        Ok(())
    })
}

fn state(message: Field<'_>) -> Result<ContainerState> {
    message.read(|state: &mut ContainerState, tag, detail| {
        match tag {
            1 => {
                state.waiting = Some(StateDetail { reason: unless_empty(detail.at(&[1])?), started_at: None })
            }
            2 => state.running = Some(StateDetail { started_at: detail.at(&[1])?.time()?, reason: None }),
            3 => {
                let (exit_code, reason) = (detail.at(&[1])?.int(), unless_empty(detail.at(&[3])?));
                state.terminated = Some(Exit { exit_code, reason });
            }
            _ => {}
        }
        Ok(())
    })
}

/// Protobuf carries the empty strings that JSON leaves out.
fn unless_empty(field: Field<'_>) -> Option<Text> {
    (!field.bytes().is_empty()).then(|| Text::from(&*field.text()))
}

fn repeated<'a, T>(message: Field<'a>, wanted: u64, read: impl Fn(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
    message.read(|all: &mut Vec<T>, tag, field| {
        if tag == wanted {
            all.push(read(field)?);
        }
        Ok(())
    })
}
