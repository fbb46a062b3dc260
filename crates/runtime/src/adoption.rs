//! Gives an existing object an owner, so that a deletion of that owner which leaves orphans never takes the object.
//!
//! No precondition can make a write to one object depend on another. If the owner went while the write was under way,
//! the object would name a missing owner, and the garbage collector would delete it. An adoption therefore has two
//! steps. The first adds the owner, and a reference from the object to itself, which makes the collector spare it. The
//! second removes that reference, once a live read has shown that the owner outlasted the first step.

use refit_cache::{Meta, Owner};
use serde_json::{Value, json};

use crate::{Action, Intent, Target, Write};

impl Write {
    /// The first step of an adoption. `controller_reference` replaces the object's controller, if it has one.
    pub fn adoption(target: Target, object: &Meta, controller_reference: Value) -> Self {
        let added = vec![controller_reference, target.resource.owner_reference(object)];
        change_owners(target, object, added, |owner| owner.controller)
    }

    /// The second step of an adoption. The owner must be read live after `object` was, and must not be terminating.
    pub fn end_of_adoption(target: Target, object: &Meta) -> Self {
        change_owners(target, object, Vec::new(), |owner| owner.uid == object.uid)
    }

    /// Removes the object's controller, and what is left of an unfinished adoption.
    pub fn release(target: Target, object: &Meta) -> Self {
        change_owners(target, object, Vec::new(), |owner| owner.controller || owner.uid == object.uid)
    }
}

impl Action {
    /// The next step by which the planned object, which `controller_reference` names, adopts an object that
    /// [awaits](Meta::awaits_adoption) it.
    pub fn adoption(target: Target, object: &Meta, controller_reference: Value) -> Self {
        let write =
            match object.controller().is_some_and(|by| controller_reference["uid"] == by.uid.to_string()) {
                true => Write::end_of_adoption(target, object),
                false => Write::adoption(target, object, controller_reference),
            };
        Action { needs_live_owner: true, ..Action::new(Intent::Maintain, &object.name, vec![write]) }
    }
}

fn change_owners(
    target: Target,
    object: &Meta,
    mut references: Vec<Value>,
    is_removed: impl Fn(&Owner) -> bool,
) -> Write {
    let is_added = |owner: &&Owner| references.iter().any(|it| it["uid"] == owner.uid.to_string());
    let (removed, kept): (Vec<_>, Vec<_>) =
        object.owners.iter().filter(|owner| !is_added(owner)).partition(|owner| is_removed(owner));
    // The merge patch of a custom kind replaces the whole list.
    match target.resource.is_custom {
        true => references.extend(kept.into_iter().map(reference_to)),
        false => {
            references.extend(removed.iter().map(|it| json!({"$patch": "delete", "uid": it.uid.to_string()})))
        }
    }
    Write::patch(target, json!({"metadata": {"ownerReferences": references}}))
}

fn reference_to(owner: &Owner) -> Value {
    let mut reference = json!({
        "apiVersion": &*owner.api_version,
        "kind": &*owner.kind,
        "name": owner.name,
        "uid": owner.uid.to_string(),
    });
    for (flag, is_set) in
        [("controller", owner.controller), ("blockOwnerDeletion", owner.block_owner_deletion)]
    {
        if is_set {
            reference[flag] = true.into();
        }
    }
    reference
}

#[cfg(test)]
mod tests {
    use refit_api::merge;
    use refit_cache::{Pod, Resource, View};

    use super::*;
    use crate::Verb;

    fn reference(uid: &str) -> Value {
        json!({"apiVersion": "v1", "kind": "Pod", "name": uid, "uid": uid})
    }

    fn controller(uid: &str) -> Value {
        let mut reference = reference(uid);
        (reference["controller"], reference["blockOwnerDeletion"]) = (true.into(), true.into());
        reference
    }

    /// Returns the owners of the object `web` after the write, in the order of their UIDs.
    fn after(is_custom: bool, owners: &[Value], write: impl Fn(Target, &Meta) -> Write) -> Vec<Value> {
        let mut object = json!({"metadata": {"name": "web", "uid": "web", "ownerReferences": owners}});
        let pod = Pod::decode(&object.to_string()).unwrap();
        let target = Target { resource: Resource { is_custom, ..Pod::RESOURCE }, ..Target::unchanged(&pod) };
        let Verb::Patch { patch, .. } = write(target, &pod.meta).verb else { panic!("it is no patch") };
        match is_custom {
            true => object = patch,
            false => merge::strategic(&mut object, &patch).unwrap(),
        }
        let mut owners = refit_api::json::items(&object["metadata"]["ownerReferences"]).to_vec();
        owners.sort_by_key(|owner| owner["uid"].to_string());
        owners
    }

    #[test]
    fn an_object_owns_itself_between_the_steps_and_keeps_its_other_owners() {
        for is_custom in [false, true] {
            let adopt = |target, object: &Meta| Write::adoption(target, object, controller("set"));
            let halfway = [reference("backup"), controller("set"), reference("web")];
            assert_eq!(after(is_custom, &[reference("backup"), controller("earlier")], adopt), halfway);
            assert_eq!(after(is_custom, &[reference("backup"), reference("web")], adopt), halfway);
            assert_eq!(after(is_custom, &halfway, Write::end_of_adoption), halfway[..2]);
            assert_eq!(after(is_custom, &halfway, Write::release), halfway[..1]);
        }
    }
}
