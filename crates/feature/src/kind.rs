//! The part of a descriptor that concerns one custom resource.

use refit_api::{CustomResourceDefinition, FieldError, Gate, Kind};
use refit_cache::{Custom, Resource, View};
use refit_webhook::Webhooks;
use serde_json::Value;

use crate::Install;

/// A custom resource, and how the manager serves it.
pub struct ServedKind {
    /// The kind at its stored version.
    pub resource: Resource,
    /// Returns the kind's CRD.
    pub definition: fn() -> CustomResourceDefinition,
    /// The gate that turns the kind's controller on.
    pub gate: Gate,
    /// The flag that sets how many objects are planned at once. A kind without a controller has none.
    pub workers_flag: Option<&'static str>,
    /// Runs if the gate is on and the CRD is installed.
    pub install: Install,
    /// Runs instead of `install` while the gate is off.
    pub when_off: fn(&mut Webhooks, Gate),
    /// Runs in every case, because stored objects must stay readable in every API version.
    pub add_conversion: fn(&mut Webhooks),
    /// Converts an object to another API version. Tests that take every kind use this and the next two fields.
    pub convert: fn(Value, &str) -> Result<Value, FieldError>,
    /// Registers only the defaults and validation that need no cluster.
    pub add_admission: fn(&mut Webhooks),
    /// Decodes an object as the cache does, and returns why its spec cannot be acted on, if that is so.
    pub cached_spec_error: fn(&str) -> serde_json::Result<Option<String>>,
    /// The finalizers that the controller puts on objects of this kind.
    pub finalizers: &'static [Finalizer],
    /// Whether an object of this kind has pods sent to a webhook.
    pub covers_pods: bool,
    /// Whether objects of this kind are the controllers in their pods' owner references.
    pub owns_pods: bool,
    /// Whether the kind's controller sets the `KruisePodReady` condition of its new pods itself.
    pub opens_readiness_gates: bool,
    /// Whether the kind is left out of the built-in roles `view`, `edit` and `admin`.
    pub is_confidential: bool,
}

/// A finalizer of a controller, and what an uninstall does about it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finalizer {
    /// An uninstall removes the finalizer once no manager is left.
    Removed(&'static str),
    /// An uninstall waits until a manager has removed the finalizer.
    Awaited {
        /// The finalizer.
        name: &'static str,
        /// The words that complete the message "needs a manager to finish".
        work: &'static str,
    },
}

impl Finalizer {
    /// Returns the finalizer as it appears in an object's metadata.
    pub fn name(&self) -> &'static str {
        let (Self::Removed(name) | Self::Awaited { name, .. }) = self;
        name
    }
}

impl ServedKind {
    /// Describes `K`. While `gate` is off, new objects are admitted with a warning.
    pub const fn of<K: Kind + PartialEq>(gate: Gate, workers_flag: &'static str, install: Install) -> Self {
        Self { workers_flag: Some(workers_flag), ..Self::settings::<K>(gate, install) }
    }

    /// Describes a kind that has no controller and no status, and that other controllers read.
    pub const fn settings<K: Kind + PartialEq>(gate: Gate, install: Install) -> Self {
        Self {
            resource: Resource::of::<K>(),
            definition: K::definition,
            gate,
            workers_flag: None,
            install,
            when_off: Webhooks::warn_of_creation::<K>,
            add_conversion: Webhooks::add_conversion::<K>,
            convert: K::convert,
            add_admission: |webhooks| webhooks.add_kind::<K>(()),
            cached_spec_error: |json| {
                Ok(Custom::<K>::decode(json)?.spec.err().map(|error| error.to_string()))
            },
            finalizers: &[],
            covers_pods: false,
            owns_pods: false,
            opens_readiness_gates: false,
            is_confidential: false,
        }
    }

    /// Describes a kind that asks for one-off work. While `gate` is off, new objects are refused, because they
    /// would wait for ever.
    pub const fn one_off<K: Kind + PartialEq>(
        gate: Gate,
        workers_flag: &'static str,
        install: Install,
    ) -> Self {
        Self { when_off: Webhooks::refuse_creation::<K>, ..Self::of::<K>(gate, workers_flag, install) }
    }

    /// Describes a kind whose admission checks what the object's author may do. While `gate` is off, new objects and
    /// changes to a spec are refused.
    pub const fn author_checked<K: Kind + PartialEq>(
        gate: Gate,
        workers_flag: &'static str,
        install: Install,
    ) -> Self {
        Self { when_off: Webhooks::refuse_new_specs::<K>, ..Self::of::<K>(gate, workers_flag, install) }
    }

    /// Describes a workload, which owns its pods and opens their readiness gates.
    pub const fn workload<K: Kind + PartialEq>(
        gate: Gate,
        workers_flag: &'static str,
        install: Install,
    ) -> Self {
        Self { owns_pods: true, opens_readiness_gates: true, ..Self::of::<K>(gate, workers_flag, install) }
    }

    /// Describes a policy, whose `install` calls [`Webhooks::add_kind_with_pods`].
    pub const fn pod_policy<K: Kind + PartialEq>(
        gate: Gate,
        workers_flag: &'static str,
        install: Install,
    ) -> Self {
        Self { covers_pods: true, ..Self::of::<K>(gate, workers_flag, install) }
    }

    /// Declares the finalizers that the controller sets.
    #[must_use]
    pub const fn with_finalizers(self, finalizers: &'static [Finalizer]) -> Self {
        Self { finalizers, ..self }
    }

    /// Declares that the objects hold what the built-in roles must not read.
    #[must_use]
    pub const fn confidential(self) -> Self {
        Self { is_confidential: true, ..self }
    }

    /// Returns the name of the kind's CRD.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.resource.plural, self.resource.group)
    }
}
