use std::collections::BTreeMap;

use refit_api::{Quantity, Time};
use serde::Deserialize;

use crate::{Meta, Resource, Shared, Str, Text, View, WireMeta};

/// A node, without anything that a heartbeat changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub taints: Shared<Vec<Taint>>,
    /// The resources that pods can get, without those of which the node has none.
    pub allocatable: Shared<Vec<(Text, Quantity)>>,
    pub is_cordoned: bool,
    pub is_ready: bool,
    /// When `is_ready` last changed, if the node says.
    pub ready_changed: Option<Time>,
    /// The kubelet's minor version, such as 31 for `v1.31.4-eks-1`, if the node says.
    pub kubelet_minor: Option<u16>,
}

/// A taint of a node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNode<'a> {
    #[serde(borrow)]
    metadata: WireMeta<'a>,
    spec: WireNodeSpec,
    status: WireNodeStatus<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeSpec {
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeStatus<'a> {
    #[serde(borrow)]
    conditions: Vec<WireNodeCondition<'a>>,
    allocatable: BTreeMap<Str<'a>, serde_json::Value>,
    #[serde(rename = "nodeInfo")]
    info: WireNodeInfo<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeInfo<'a> {
    #[serde(borrow, rename = "kubeletVersion")]
    kubelet_version: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeCondition<'a> {
    #[serde(borrow, rename = "type")]
    kind: Str<'a>,
    status: Str<'a>,
    #[serde(rename = "lastTransitionTime")]
    changed: Option<Time>,
}

impl View for Node {
    const RESOURCE: Resource = Resource { namespaced: false, ..Resource::built_in("", "Node", "nodes") };

    fn decode(json: &str) -> serde_json::Result<Self> {
        let WireNode { metadata, spec, status } = serde_json::from_str(json)?;
        let ready = status.conditions.iter().find(|found| &*found.kind == "Ready");
        let allocatable = status.allocatable.iter().filter_map(|(name, amount)| {
            let amount = Quantity::from_json(amount).filter(|amount| !amount.is_zero())?;
            Some((Text::from(&**name), amount))
        });
        Ok(Node {
            meta: metadata.view(),
            taints: Shared::new(spec.taints),
            allocatable: Shared::new(allocatable.collect()),
            is_cordoned: spec.unschedulable,
            is_ready: ready.is_some_and(|ready| &*ready.status == "True"),
            ready_changed: ready.and_then(|ready| ready.changed),
            kubelet_minor: status.info.kubelet_version.split('.').nth(1).and_then(|minor| minor.parse().ok()),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.meta
    }
}
