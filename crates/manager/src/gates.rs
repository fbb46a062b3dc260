//! Tells the operator which gates are in effect.

use prometheus::register_int_gauge_vec;
use refit_api::{Gate, Gates};

/// `kinds` is the value of `CUSTOM_RESOURCE_ENABLE`, which only changes a default.
pub(crate) fn parse(flags: &[String], kinds: Option<&str>) -> anyhow::Result<Gates> {
    let lacks_sidecars = kinds.is_some_and(|kinds| kinds.split(',').all(|kind| kind.trim() != "SidecarSet"));
    let default = lacks_sidecars.then(|| "PodWebhook=false".to_owned());
    Ok(Gates::parse(&default.into_iter().chain(flags.iter().cloned()).collect::<Vec<_>>())?)
}

pub(crate) fn report(gates: Gates) -> prometheus::Result<()> {
    let metric =
        register_int_gauge_vec!("refit_feature_enabled", "1 if a feature gate is on", &["name", "stage"])?;
    for (gate, on) in gates.iter() {
        metric.with_label_values(&[gate.name(), &gate.stage().to_string()]).set(on.into());
    }
    for forced in gates.overrides() {
        tracing::info!("{forced}");
    }
    let on: Vec<_> = Gate::all().filter(|gate| gates.is_on(*gate)).map(Gate::name).collect();
    tracing::info!("feature gates that are on: {}", on.join(", "));
    if gates.is_on(Gate::EnhancedLivenessProbe) {
        tracing::warn!(
            "{} has no effect: liveness probes stay with the kubelet",
            Gate::EnhancedLivenessProbe
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_kinds_without_sidecarset_turns_pod_admission_off_by_default() {
        let is_on = |flag: &str, kinds| parse(&[flag.to_owned()], kinds).unwrap().is_on(Gate::PodWebhook);
        assert!(is_on("", None) && is_on("", Some("CloneSet,SidecarSet")));
        assert!(!is_on("", Some("CloneSet")));
        assert!(is_on("PodWebhook=true", Some("CloneSet")));
    }

    #[test]
    fn every_gate_is_documented() {
        let page = include_str!("../../../docs/operations.md");
        for gate in Gate::all() {
            assert!(page.contains(&format!("`{gate}`")), "{gate}");
        }
    }
}
