//! Tells whoever writes the label when it will not do what it seems to.

use refit_api::protection::{LABEL, Policy};
use refit_api::{Findings, Gate, Gates};
use refit_webhook::Request;

use crate::kinds::{Dependents, ProtectedKind};

pub(crate) fn about_label(gates: Gates, request: &Request) -> Findings {
    let mut findings = Findings::default();
    let pointer = format!("/metadata/labels/{}", LABEL.replace('/', "~1"));
    let value = request.object["metadata"]["labels"][LABEL].as_str().filter(|_| request.changes(&pointer));
    if let Some(flaw) = value.and_then(|value| flaw(gates, request, value)) {
        findings.warn(format_args!("metadata.labels[{LABEL}]"), flaw);
    }
    findings
}

fn flaw(gates: Gates, request: &Request, value: &str) -> Option<String> {
    let (gate, crd_gate) = (Gate::ResourcesDeletionProtection, Gate::DeletionProtectionForCRDCascadingGate);
    let Some(ProtectedKind { kind, dependents, .. }) = ProtectedKind::of(request) else {
        return Some("protects nothing on objects of this kind".into());
    };
    match (Policy::parse(value), dependents) {
        _ if !gates.is_on(gate) => Some(format!("protects nothing while the feature gate {gate} is off")),
        (None, _) => Some(format!("{value:?} protects nothing; use Always or Cascading")),
        (Some(Policy::Cascading), Dependents::Nothing) => {
            Some(format!("Cascading protects no {kind}; use Always"))
        }
        (Some(Policy::Cascading), Dependents::CustomResources) if !gates.is_on(crd_gate) => {
            Some(format!("Cascading acts like Always while the feature gate {crd_gate} is off"))
        }
        _ => None,
    }
}
