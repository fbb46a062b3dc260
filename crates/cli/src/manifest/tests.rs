use serde_json::json;

use super::*;

const WEB: &str = "# The shop.\napiVersion: v1\nkind: Thing\nmetadata:\n  name: web\n  labels:\n    a.b/c: d\n\
                   spec:\n  containers:\n    - name: a\n    - name: b\n      image: c\n";

fn objects(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    parse("f", bytes.as_ref()).unwrap().into_iter().map(|manifest| manifest.object).collect()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    parse("f", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn every_way_of_saving_a_manifest_gives_the_same_object() {
    let expected = objects(WEB);
    let utf16: Vec<_> = format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut untyped = expected[0].clone();
    untyped.as_object_mut().unwrap().retain(|key, _| key != "kind" && key != "apiVersion");
    for saved in [
        WEB.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{WEB}").into_bytes(),
        utf16,
        format!("---\n---\n# Nothing.\n---\n{WEB}...\n").into_bytes(),
        format!("{:#}", expected[0]).replace("  ", "\t").into_bytes(),
        json!({"apiVersion": "v1", "kind": "List", "items": expected}).to_string().into_bytes(),
        json!({"apiVersion": "v1", "kind": "ThingList", "items": [untyped]}).to_string().into_bytes(),
    ] {
        assert_eq!(objects(&saved), expected, "{}", String::from_utf8_lossy(&saved));
    }
    assert_eq!(objects(format!("{0}{0}\n{0}", expected[0])).len(), 3);
}

#[test]
fn anchors_and_scalars_mean_what_they_do_to_kubectl() {
    let text = "apiVersion: v1\nkind: K\na: &a {mode: 0644, paused: yes, tag: '1.10'}\nb: {<<: *a, tag: x}\n";
    assert_eq!(objects(text)[0]["b"], json!({"mode": 420, "paused": true, "tag": "x"}));
}

#[test]
fn a_field_is_found_on_its_line() {
    let manifests = parse("f", format!("---\n---\n{WEB}---\n{WEB}").as_bytes()).unwrap();
    let fields = ["spec.containers[1].image", "metadata.labels[a.b/c]", "spec.containers[0].missing"];
    assert_eq!(fields.map(|field| manifests[0].place_of(field)), ["f:14", "f:9", "f:12"]);
    assert_eq!(manifests[1].place_of("metadata.name"), "f:20");

    let list = "{\"apiVersion\": \"v1\", \"kind\": \"K\"}\n{\"apiVersion\": \"v1\", \"kind\": \"KList\", \"items\": [\n{},\n{\n\"spec\": 1}]}";
    assert_eq!(parse("f", list.as_bytes()).unwrap()[2].place_of("spec"), "f:5");
}

#[test]
fn errors_name_the_file_and_the_line() {
    assert!(error("kind: K\nspec:\n  a: 1\n b: 2\n").starts_with("f:4: "));
    assert!(error(format!("{WEB}---\napiVersion: v1\n")).starts_with("f:14: kind: must be set"));
    assert!(error("just words").starts_with("f:1: expected an object"));
    assert!(error(b"kind: K\nname: caf\xe9\n").starts_with("f:2: this is not UTF-8"));
}

#[test]
fn a_file_that_is_huge_deep_or_expands_without_end_is_refused() {
    assert!(parse("f", std::io::repeat(b'a')).unwrap_err().to_string().contains("larger than"));
    let with = |value: String| format!("apiVersion: v1\nkind: K\n{value}");
    assert!(error(with(format!("a: {}", "[".repeat(100_000)))).starts_with("f:3"));
    assert!(error("{\"a\":".repeat(100_000)).starts_with("f:1"));
    let level = |at: usize| format!("a{at}: &a{at} [{}]\n", format!("*a{},", at - 1).repeat(9));
    assert!(error(with(format!("a0: &a0 x\n{}", (1..12).map(level).collect::<String>()))).starts_with("f:"));
}
