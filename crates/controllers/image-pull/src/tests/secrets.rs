use refit_api::images::{SECRET_SOURCE, SECRET_USERS};
use refit_runtime::{Verb, Write};
use serde_json::{Value, json};

use crate::plan::secrets::{RegistrySecret, copy};

fn original(namespace: &str, password: &str) -> Value {
    json!({
        "metadata": {"namespace": namespace, "name": "login", "annotations": {SECRET_SOURCE: "forged/login"}},
        "type": "kubernetes.io/dockerconfigjson",
        "data": {".dockerconfigjson": password, "unrelated": "private"},
    })
}

fn secret(object: &Value) -> RegistrySecret {
    serde_json::from_value(object.clone()).unwrap()
}

fn plan(original: &Value, users: &[&str], present: &[&Value]) -> (String, Vec<Write>) {
    let present: Vec<_> = present.iter().map(|copy| secret(copy)).collect();
    copy(&secret(original), &users.iter().map(ToString::to_string).collect(), &present, "daemon")
}

fn created((_, writes): (String, Vec<Write>)) -> Value {
    let [Write { verb: Verb::Create(object), .. }] = &*writes else { panic!("{writes:?}") };
    serde_json::from_str(object).unwrap()
}

#[test]
fn a_copy_holds_only_the_credentials_and_says_truly_whose_they_are() {
    let copy = created(plan(&original("a", "pw"), &["a/two", "a/one"], &[]));
    let annotations = &copy["metadata"]["annotations"];
    assert_eq!(
        (&annotations[SECRET_SOURCE], &annotations[SECRET_USERS]),
        (&json!("a/login"), &json!("a/one,a/two"))
    );
    assert_eq!(copy["data"], json!({".dockerconfigjson": "pw"}));
}

#[test]
fn a_copy_is_found_by_its_source_and_written_only_when_it_differs() {
    let mut copy = created(plan(&original("a", "pw"), &["a/one"], &[]));
    copy["metadata"]["name"] = "inherited".into();
    assert_eq!(plan(&original("a", "pw"), &["a/one"], &[&copy]), ("inherited".into(), vec![]));
    for (password, user) in [("new", "a/one"), ("pw", "a/two")] {
        let (_, writes) = plan(&original("a", password), &[user], &[&copy]);
        assert!(matches!(&*writes, [Write { verb: Verb::Patch { .. }, .. }]));
    }
}

#[test]
fn a_name_that_another_secret_has_is_not_taken_over() {
    let mut other = created(plan(&original("a", "pw"), &["a/one"], &[]));
    other["metadata"]["annotations"][SECRET_SOURCE] = "b/login".into();
    let copy = created(plan(&original("a", "pw"), &["a/one"], &[&other]));
    assert_ne!(copy["metadata"]["name"], other["metadata"]["name"]);
}

#[test]
fn a_secret_of_another_type_is_no_pull_secret() {
    let mut opaque = original("a", "pw");
    opaque["type"] = "Opaque".into();
    assert!(secret(&opaque).credentials().is_none());
}
