//! Follows controller references upward from a pod.

use refit_cache::Owner;

use crate::{NotLoaded, ResolvedWorkload, WorkloadRef};

/// A chain of more owners than this between a pod and its workload is taken for a cycle.
const LONGEST_CHAIN: usize = 8;

/// Where a chain of controllers leads.
#[derive(Debug, PartialEq)]
pub enum Chain {
    /// This owner reference in the chain names the target.
    Reaches(Owner),
    /// An owner on the way no longer exists.
    Broken,
    Elsewhere,
}

/// Follows the chain that begins with `first`, through the owners that `may_pass` allows.
pub fn follow(
    first: Option<&Owner>,
    target: &WorkloadRef,
    may_pass: impl Fn(&Owner) -> bool,
    look_up: impl Fn(&WorkloadRef) -> Result<Option<ResolvedWorkload>, NotLoaded>,
) -> Result<Chain, NotLoaded> {
    let mut next = first.cloned();
    for _ in 0..LONGEST_CHAIN {
        let Some(owner) = next else { break };
        if target.is(&owner) {
            return Ok(Chain::Reaches(owner));
        } else if !may_pass(&owner) {
            break;
        }
        match look_up(&(&owner).into())?.filter(|found| found.is(&owner)) {
            Some(between) => next = between.controller,
            None => return Ok(Chain::Broken),
        }
    }
    Ok(Chain::Elsewhere)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(name: &str) -> Owner {
        let owner = serde_json::json!({"apiVersion": "x.io/v1", "kind": "Fleet", "name": name, "uid": name});
        serde_json::from_value(owner).unwrap()
    }

    /// `owned_by` has each workload's name, UID and controller.
    fn chain(owned_by: &[(&str, &str, &str)], may_pass: bool) -> Chain {
        let look_up = |reference: &WorkloadRef| {
            Ok(owned_by.iter().find(|(name, ..)| reference.name == name).map(|(_, uid, parent)| {
                let (uid, controller) = (Some((*uid).into()), Some(owner(parent)));
                ResolvedWorkload { uid, controller, ..ResolvedWorkload::default() }
            }))
        };
        follow(Some(&owner("a")), &WorkloadRef::new("x.io/v2", "Fleet", "top"), |_| may_pass, look_up)
            .unwrap()
    }

    #[test]
    fn a_chain_reaches_its_target_at_any_api_version_through_allowed_owners() {
        let owned_by = [("a", "a", "b"), ("b", "b", "top")];
        assert_eq!(chain(&owned_by, true), Chain::Reaches(owner("top")));
        assert_eq!(chain(&owned_by, false), Chain::Elsewhere);
    }

    #[test]
    fn a_missing_or_recreated_owner_breaks_the_chain_and_a_cycle_ends() {
        assert_eq!(chain(&[], true), Chain::Broken);
        assert_eq!(chain(&[("a", "later", "top")], true), Chain::Broken);
        assert_eq!(chain(&[("a", "a", "b"), ("b", "b", "a")], true), Chain::Elsewhere);
    }
}
