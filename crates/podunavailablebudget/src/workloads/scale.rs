//! The scale subresources of custom kinds, which cannot be watched. Each is read when its object changes.

use std::sync::Arc;

use anyhow::Result;
use refit_api::{Requirement, Selector};
use refit_cache::Meta;

use super::kinds::Watched;
use super::{Workloads, size};

#[derive(Clone)]
pub(super) struct Scale {
    generation: i64,
    version: u64,
    pub(super) size: Option<u32>,
    pub(super) selector: Option<Arc<Selector>>,
}

impl Workloads {
    pub(super) fn scale_of(&self, object: &Meta) -> Option<Scale> {
        // A selector arrives with the status, which starts no generation.
        let is_current = |scale: &&Scale| match scale.selector {
            Some(_) => scale.generation >= object.generation,
            None => scale.version >= object.version,
        };
        self.0.scales.lock().get(&object.uid).filter(is_current).cloned()
    }

    pub(super) async fn load_scale(&self, kind: &Watched, object: &Meta) -> Result<()> {
        let path = format!("{}/scale", kind.path(&object.namespace, &object.name));
        let wire = self.get(&path).await?;
        let selector = wire.as_ref().and_then(|wire| parse_selector(wire["status"]["selector"].as_str()?));
        let scale = Scale {
            generation: object.generation,
            version: object.version,
            // A size of 0 is left out.
            size: wire.map(|wire| size(&wire["spec"]["replicas"]).unwrap_or(0)),
            selector: selector.map(Arc::new),
        };
        self.0.scales.lock().insert(object.uid.clone(), scale);
        Ok(())
    }
}

/// Reads the form that `kubectl -l` takes. `None` if it is empty or malformed.
fn parse_selector(text: &str) -> Option<Selector> {
    let mut is_in_list = false;
    let terms = text.split(|character| {
        is_in_list = (is_in_list || character == '(') && character != ')';
        character == ',' && !is_in_list
    });
    let selector = Selector { match_expressions: terms.map(parse_term).collect(), ..Selector::default() };
    let mut findings = refit_api::Findings::default();
    selector.validate("", &mut findings);
    findings.into_result(selector).ok()
}

fn parse_term(term: &str) -> Requirement {
    const OPERATORS: [(&str, &str); 5] =
        [("!=", "NotIn"), ("==", "In"), ("=", "In"), (" notin ", "NotIn"), (" in ", "In")];
    let compared = OPERATORS.iter().find_map(|(sign, operator)| Some((term.split_once(sign)?, *operator)));
    let (key, operator, values) = match (compared, term.trim().strip_prefix('!')) {
        (Some(((key, values), operator)), _) => (
            key,
            operator,
            values.trim_matches([' ', '(', ')']).split(',').map(|it| it.trim().into()).collect(),
        ),
        (None, Some(key)) => (key, "DoesNotExist", Vec::new()),
        (None, None) => (term, "Exists", Vec::new()),
    };
    Requirement { key: key.trim().into(), operator: operator.into(), values }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_is_read_from_its_string_form() {
        let parsed = parse_selector("a=1, b!=2,c in (x, y),!d,e").unwrap();
        assert_eq!(parsed.to_string(), "a in (1),b notin (2),c in (x,y),!d,e");
        assert_eq!((parse_selector(""), parse_selector("a>1")), (None, None));
    }
}
