//! Short texts, and merge patches.

use fastrand::Rng;
use refit_api::images::Reference;
use refit_api::{Amount, Quantity, Selector, Template, Time, merge};
use serde_json::{Value, json};

use crate::{fuzz, generate};

#[test]
fn a_quantity_is_refused_or_reads_back_from_its_printed_form() {
    fuzz(10_000, generate::text, |text| {
        if let Ok(quantity) = text.parse::<Quantity>() {
            assert_eq!(quantity.to_string().parse(), Ok(quantity));
        }
    });
}

#[test]
fn an_amount_is_refused_or_rounds_to_neighbours() {
    let text = |rng: &mut Rng| generate::text(rng) + if rng.bool() { "%" } else { "" };
    fuzz(10_000, text, |text| {
        let Ok(amount) = text.parse::<Amount>() else { return };
        assert_eq!(amount.to_string().parse(), Ok(amount));
        for total in [0, 1, 7, refit_api::MAX_REPLICAS, u32::MAX] {
            assert!(matches!(amount.round_up(total).checked_sub(amount.round_down(total)), Some(0 | 1)));
        }
    });
}

#[test]
fn a_selector_is_refused_or_reads_back_from_its_printed_form() {
    fuzz(10_000, generate::text, |text| {
        if let Ok(selector) = text.parse::<Selector>() {
            let printed = selector.to_string();
            assert_eq!(printed.parse::<Selector>().ok().map(|again| again.to_string()), Some(printed));
        }
    });
}

#[test]
fn times_and_image_names_are_refused_or_read() {
    fuzz(10_000, generate::text, |text| {
        if let Some(time) = Time::parse(text) {
            assert_eq!(Time::parse(&time.to_string()), Some(time.whole_second()));
        }
        if let Ok(image) = text.parse::<Reference>() {
            assert!(image.repository().is_ascii());
        }
    });
}

#[test]
fn a_megabyte_is_no_quantity_amount_or_image() {
    for text in ["9", "a", "e1", "1%"].map(|unit| unit.repeat(1 << 20)) {
        assert!(text.parse::<Quantity>().is_err() && text.parse::<Amount>().is_err());
        assert!(text.parse::<Reference>().is_err());
    }
}

fn odd_pod(rng: &mut Rng, pods: &[Value]) -> Value {
    let pod = rng.choice(pods).unwrap();
    let mut odd = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
    generate::damage(rng, &mut odd);
    odd
}

#[test]
fn a_merge_patch_is_refused_or_leaves_no_directive_behind() {
    const DIRECTIVES: [&str; 4] =
        ["$patch", "$retainKeys", "$setElementOrder/containers", "$deleteFromPrimitiveList/args"];
    let pods = generate::samples("Pod");
    let pair = |rng: &mut Rng| {
        let mut patch = odd_pod(rng, &pods);
        for _ in 0..rng.usize(..6) {
            let values = [
                json!("delete"),
                json!("replace"),
                json!(["name"]),
                json!([{"name": "app"}]),
                generate::value(rng),
            ];
            if let Some(fields) = generate::part(rng, &mut patch).as_object_mut() {
                fields.insert(rng.choice(DIRECTIVES).unwrap().into(), rng.choice(values).unwrap());
            }
        }
        json!([odd_pod(rng, &pods), patch])
    };
    fuzz(1000, pair, |pair| {
        let mut merged = pair[0].clone();
        if merge::strategic(&mut merged, &pair[1]).is_ok() {
            assert!(DIRECTIVES.iter().all(|key| merged.get(key) == pair[0].get(key)), "{merged}");
        }
    });
}

#[test]
fn an_odd_template_means_the_same_after_being_stored() {
    let pods = generate::samples("Pod");
    fuzz(
        500,
        |rng| odd_pod(rng, &pods),
        |odd| {
            let template = Template::new(odd);
            assert_eq!(Template::new(&template.to_value()).normalized_hash(), template.normalized_hash());
        },
    );
}
