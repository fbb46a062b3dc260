//! Whether a pod's claims are still the ones that the claim templates ask for.

use refit_api::cloneset::CloneSet;
use refit_api::volumeresize::SizeEdits;
use refit_api::{Gate, Gates, keys, template};
use refit_cache::{Meta, Pod, Pvc, PvcSpec, Revision};
use serde_json::Value;

/// The claim templates of the present spec.
pub(crate) struct ClaimTemplates<'a> {
    templates: &'a [Value],
    pub(crate) hash: String,
    /// The user has asked for new claims after any change.
    is_strict: bool,
    pub(crate) size_edits: SizeEdits,
}

impl<'a> ClaimTemplates<'a> {
    pub(crate) fn new(set: &Meta, spec: &'a CloneSet, gates: &Gates) -> Self {
        ClaimTemplates {
            templates: &spec.claim_templates,
            hash: template::claim_templates_hash(&spec.claim_templates),
            is_strict: gates.is_on(Gate::RecreatePodWhenChangeVCTInCloneSetGate),
            size_edits: SizeEdits::read(|key| set.annotations.get(key)),
        }
    }

    /// Whether the templates have changed since the pod's own revision, so that the pod's successor needs new claims.
    ///
    /// Editing only the claim templates makes no revision, so a pod may have been created, or its claims grown, since
    /// the edit. Claims that already match the present templates are therefore not outdated, nor are those that
    /// are to grow to their template's size.
    pub(crate) fn outdate(&self, pod: &Pod, revision: Option<&Revision>, claims: &[&Pvc]) -> bool {
        // A hash that OpenKruise wrote is not compared with Refit's, because a false difference would delete a
        // volume.
        let notes =
            revision.map(|it| &it.meta.annotations).filter(|it| it.has(keys::NORMALIZED_TEMPLATE_HASH));
        let have_changed = notes
            .and_then(|it| it.get(keys::CLAIM_TEMPLATES_HASH))
            .is_some_and(|own| !self.size_edits.are_all_between(own, &self.hash));
        have_changed && (self.is_strict || !claims.iter().all(|claim| self.ask_for(claim, pod)))
    }

    fn ask_for(&self, claim: &Pvc, pod: &Pod) -> bool {
        let volume = claim.meta.name.strip_suffix(&*pod.meta.name).and_then(|name| name.strip_suffix('-'));
        let template = self.templates.iter().find(|template| template["metadata"]["name"].as_str() == volume);
        template.filter(|template| is_comparable(template)).is_some_and(|template| {
            let wanted = PvcSpec::of_template(template);
            wanted.has_shape_of(&claim.spec)
                && (wanted.request == claim.spec.request || self.size_edits.cover(template))
        })
    }
}

/// Whether the template sets only fields that the cache keeps of a claim.
fn is_comparable(template: &Value) -> bool {
    template["spec"].as_object().into_iter().flatten().all(|(field, value)| match field.as_str() {
        "accessModes" | "resources" | "storageClassName" => true,
        "volumeMode" => value == "Filesystem",
        _ => value.is_null(),
    })
}
