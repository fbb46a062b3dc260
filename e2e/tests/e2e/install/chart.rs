//! What the chart renders.

use std::collections::BTreeMap;
use std::process::Command;

use refit_e2e::cluster::repository;
use refit_e2e::{Object, Test};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ONLY_V1ALPHA1, helm, kubectl, output_of, try_helm, with_unserved_version};

async fn render(test: &Test, values: &str) -> Vec<Value> {
    documents(&helm(test, format!("template refit charts/refit --no-hooks {values}").trim()).await)
}

pub(super) fn documents(yaml: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap()).collect()
}

#[tokio::test]
async fn the_deploy_folder_matches_the_chart() {
    let test = Test::new().await;
    let folder = test.cluster.dir().join("data/deploy");
    let mut render = Command::new(repository().join("hack/render-deploy"));
    render.arg(&folder).env("KUBEBUILDER_ASSETS", test.cluster.dir().join("bin"));
    output_of(render).await.unwrap();
    let mut diff = Command::new("diff");
    diff.args(["--recursive", "--exclude=crds"]).arg(repository().join("deploy")).arg(folder);
    output_of(diff).await.expect("deploy/ is stale: run hack/generate");
}

#[tokio::test]
async fn a_bad_value_is_named() {
    let test = Test::new().await;
    for (value, named) in [
        ("manager.replicas=-1", "replicas"),
        ("crds.serveAllVersions=some", "serveAllVersions"),
        ("manager.replica=3", "replica"),
        ("manager.networkPolicy.enabled=true", "manager.networkPolicy.webhookFrom"),
        ("manager.webhook.clientCertificate.names={kube-apiserver}", "authorityConfigMap"),
        ("webhookConfiguration.exemptNamespaces={openshift-*}", "exemptNamespaces"),
        ("manager.resyncPeriod=often", "resyncPeriod"),
        ("manager.metrics.port=10250", "manager.metrics.port"),
        ("manager.image.repository=mirror.example/openkruise/kruise-manager", "manager.image.repository"),
        ("manager.image.repository=mirror.example/refit:1", "repository"),
        ("priorityClassName=High", "priorityClassName"),
        ("externalCerts.certManager.issuerRef.kind=Issuer", "issuerRef"),
        ("manager.image.tag=v1.9.0", "manager.image.tag"),
        ("featureGates=Teleport=true", "featureGates: unknown gate \"Teleport\""),
        ("gates.Teleport=true", " gates: unknown gate \"Teleport\""),
        ("gates.PodWebhook=maybe", "PodWebhook"),
        ("featureGates=PodWebhook=maybe", "featureGates: \"PodWebhook=maybe\""),
        ("rolloutChecks.prometheusUrl=prometheus:9090", "prometheusUrl"),
        ("rolloutChecks.tokenSecret=reader", "rolloutChecks.prometheusUrl"),
        ("daemon.credentialProvider.enable=true", "daemon.credentialProvider.hostPath"),
    ] {
        let error = try_helm(&test, &format!("template refit charts/refit --set {value}")).await.unwrap_err();
        let error = error.to_string();
        assert!(error.split_once("Error: ").unwrap().1.contains(named), "{error}");
    }
}

#[tokio::test]
async fn the_webhook_port_can_be_kept_for_the_api_server() {
    let test = Test::new().await;
    let values = "--set manager.networkPolicy.enabled=true,manager.networkPolicy.webhookFrom[0].ipBlock.cidr=10.0.0.0/28 \
                  --set manager.webhook.clientCertificate.authorityConfigMap=clients";
    let objects = render(&test, values).await;
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let (path, mut policy) = (test.path("networkpolicies").await, of_kind("NetworkPolicy").clone());
    policy["metadata"]["namespace"].take();
    let policy = test.api.post(&format!("{path}?dryRun=All"), &policy).await.unwrap().object;
    let template = &of_kind("Deployment")["spec"]["template"];
    let mut selected = policy["spec"]["podSelector"]["matchLabels"].as_object().unwrap().iter();
    assert!(selected.all(|(key, value)| template["metadata"]["labels"][key] == *value));
    let manager = &template["spec"]["containers"][0];
    let open =
        policy.items("/spec/ingress").iter().map(|rule| (rule.text("/ports/0/port"), rule["from"].is_null()));
    assert!(open.eq(
        manager.items("/ports").iter().map(|port| (port.text("/name"), port["name"] != "webhook-server"))
    ));
    let file = manager.items("/env").iter().find(|it| it["name"] == "WEBHOOK_CLIENT_CA_FILE").unwrap();
    assert_eq!(file["value"], format!("{}/ca.crt", manager.text("/volumeMounts/0/mountPath")));
    assert_eq!(template["spec"]["volumes"][0]["configMap"]["name"], "clients");
}

#[tokio::test]
async fn rights_and_the_daemon_follow_the_gates() {
    let test = Test::new().await;
    for (gates, reads_secrets, has_daemon) in [
        ("", false, true),
        ("PreDownloadImageForInPlaceUpdate=true", true, true),
        ("AllAlpha=true", true, true),
        ("ImagePullJobGate=true,KruiseDaemon=0", false, false),
    ] {
        let objects = render(&test, &format!("--set-literal featureGates={gates}")).await;
        let role = objects.iter().find(|object| object.name() == "kruise-manager-role").unwrap();
        let has_secrets = role.items("/rules").iter().any(|rule| rule["resources"][0] == "secrets");
        assert_eq!(has_secrets, reads_secrets, "{gates}");
        assert_eq!(objects.iter().any(|object| object["kind"] == "DaemonSet"), has_daemon, "{gates}");
    }
}

#[tokio::test]
async fn one_gate_can_be_set_without_losing_the_default_ones() {
    let test = Test::new().await;
    for (values, flag, reads_secrets) in [
        ("gates.CloneSetShortHash=true", "ImagePullJobGate=true,CloneSetShortHash=true", true),
        ("gates.ImagePullJobGate=false", "ImagePullJobGate=true,ImagePullJobGate=false", false),
        ("gates.ImagePullJobGate=true,featureGates=", "ImagePullJobGate=true", true),
    ] {
        let objects = render(&test, &format!("--set {values}")).await;
        let programs = objects.iter().filter(|it| it["kind"] == "Deployment" || it["kind"] == "DaemonSet");
        let flag = Value::from(format!("--feature-gates={flag}"));
        let has_flag = |it: &&Value| it.items("/spec/template/spec/containers/0/args").contains(&flag);
        assert_eq!(programs.filter(has_flag).count(), 2, "{values}");
        let role = objects.iter().find(|object| object.name() == "kruise-manager-role").unwrap();
        let has_secrets = role.items("/rules").iter().any(|rule| rule["resources"][0] == "secrets");
        assert_eq!(has_secrets, reads_secrets, "{values}");
    }
}

#[tokio::test]
async fn with_cert_manager_the_managers_only_read_the_secret() {
    let test = Test::new().await;
    // A VolumeResize keeps its journal in another Secret of that namespace.
    let values =
        "externalCerts.certManager.enabled=true,installation.namespace=ops,featureGates=VolumeResize=false";
    let objects = render(&test, &format!("--set {values}")).await;
    let named = |name| objects.iter().filter(move |object| object.name() == name);
    let kinds: Vec<_> = named("kruise-webhook-certs").map(|object| object.text("/kind")).collect();
    assert_eq!(kinds, ["Certificate"]);
    let rules = named("kruise-webhook-role").flat_map(|role| role.items("/rules"));
    let mut verbs =
        rules.filter(|rule| rule["resources"][0] == "secrets").flat_map(|rule| rule.items("/verbs"));
    assert!(verbs.all(|verb| ["get", "list", "watch"].iter().any(|read| verb == read)));
    assert!(objects.iter().all(|object| !object.to_string().contains("kruise-system")));
}

#[tokio::test]
async fn the_optional_monitoring_objects_carry_the_files() {
    let test = Test::new().await;
    let all = ["serviceMonitor", "alerts", "dashboard"].map(|part| format!("monitoring.{part}.enabled=true"));
    let objects = render(&test, &format!("--set {}", all.join(","))).await;
    let of = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    assert_eq!(of("ServiceMonitor").text("/spec/endpoints/0/port"), "metrics");
    assert_eq!(of("PrometheusRule").text("/spec/groups/0/rules/0/alert"), "RefitManagersDown");
    let dashboard: Value = serde_json::from_str(of("ConfigMap").text("/data/refit.json")).unwrap();
    assert_eq!(dashboard["uid"], "refit");
}

#[tokio::test]
async fn the_managers_get_the_files_that_their_flags_for_checks_name() {
    let test = Test::new().await;
    let values = ["prometheusUrl=https://metrics", "tokenSecret=reader", "caSecret=trust"];
    let objects = render(&test, &format!("--set rolloutChecks.{}", values.join(",rolloutChecks."))).await;
    let pod =
        &objects.iter().find(|object| object["kind"] == "Deployment").unwrap()["spec"]["template"]["spec"];
    let folder = pod.text("/containers/0/volumeMounts/0/mountPath");
    let flags = pod.items("/containers/0/args");
    assert!(
        flags.contains(&"--prometheus-url=https://metrics".into())
            && flags.contains(&"--namespaced-checks=false".into())
    );
    for (flag, secret) in [("token", "reader"), ("ca", "trust")] {
        let source =
            pod.items("/volumes/0/projected/sources").iter().find(|it| it["secret"]["name"] == secret);
        let file = source.unwrap().text("/secret/items/0/path");
        assert!(flags.contains(&format!("--prometheus-{flag}-file={folder}/{file}").into()), "{flags:?}");
    }
}

#[tokio::test]
async fn a_first_installation_serves_openkruises_versions_unless_the_value_asks_for_all() {
    let test = Test::new().await;
    assert_eq!(with_unserved_version(&render(&test, "").await), ONLY_V1ALPHA1);
    assert_eq!(with_unserved_version(&documents(&kubectl(&test, "kustomize deploy").await)), ONLY_V1ALPHA1);
    assert_eq!(with_unserved_version(&render(&test, "--set crds.serveAllVersions=true").await), [""; 0]);

    let folder = test.cluster.dir().join("data/deploy-all-versions");
    let mut copy = Command::new("cp");
    copy.arg("--recursive").arg(repository().join("deploy")).arg(&folder);
    output_of(copy).await.unwrap();
    let mut render = Command::new(repository().join("hack/render-deploy"));
    render.arg(&folder).arg("--set=crds.serveAllVersions=true");
    render.env("KUBEBUILDER_ASSETS", test.cluster.dir().join("bin"));
    output_of(render).await.unwrap();
    let objects = documents(&kubectl(&test, &format!("kustomize {}", folder.display())).await);
    assert!(objects.iter().any(|object| object.name() == "clonesets.apps.kruise.io"));
    assert_eq!(with_unserved_version(&objects), [""; 0]);
}

#[tokio::test]
async fn without_the_value_an_upgrade_keeps_the_versions_that_the_cluster_serves() {
    const UPGRADE: &str = "--is-upgrade --dry-run=server";
    assert_eq!(with_unserved_version(&render(&Test::new().await, UPGRADE).await), ONLY_V1ALPHA1);
    let test = Test::with_all_versions().await;
    assert_eq!(with_unserved_version(&render(&test, UPGRADE).await), [""; 0]);
    let turned_off = render(&test, &format!("{UPGRADE} --set crds.serveAllVersions=false")).await;
    assert_eq!(with_unserved_version(&turned_off), ONLY_V1ALPHA1);
}

#[tokio::test]
async fn without_lookup_the_clusters_kinds_decide_which_versions_a_crd_keeps() {
    let test = Test::new().await;
    let (alpha, beta) = ("-a apps.kruise.io/v1alpha1/SidecarSet", "-a apps.kruise.io/v1beta1/SidecarSet");
    for (arguments, count, stored) in [
        (alpha.to_owned(), 1, "v1alpha1"),
        (format!("{alpha} {beta}"), 2, "v1beta1"),
        (format!("{alpha} --set crds.upgradeVersions=true"), 2, "v1beta1"),
    ] {
        let objects = render(&test, &arguments).await;
        let crd = objects.iter().find(|object| object.name() == "sidecarsets.apps.kruise.io").unwrap();
        let versions = crd.items("/spec/versions");
        assert_eq!(
            (versions.len(), crd["spec"]["conversion"].is_object()),
            (count, count > 1),
            "{arguments}"
        );
        assert!(
            versions.iter().all(|version| version["storage"] == (version["name"] == stored)),
            "{arguments}"
        );
    }
}

#[tokio::test]
async fn helm_argo_cd_and_flux_all_keep_the_crds_and_namespaces() {
    let test = Test::new().await;
    for mut objects in [render(&test, "").await, documents(&kubectl(&test, "kustomize deploy").await)] {
        objects.retain(|object| ["CustomResourceDefinition", "Namespace"].contains(&object.text("/kind")));
        assert_eq!(objects.len(), refit_api::definitions().len() + 2);
        for object in &objects {
            let annotations = &object["metadata"]["annotations"];
            assert_eq!(annotations["helm.sh/resource-policy"], "keep", "{}", object.name());
            assert_eq!(annotations["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
            assert_eq!(annotations["kustomize.toolkit.fluxcd.io/prune"], "disabled");
            // A client-side apply repeats the object in an annotation, and all of those together may take 256 KiB.
            assert!(object.to_string().len() < 128 << 10, "{} is too large", object.name());
        }
    }
}

/// Returns all objects, hooks included, and the pod spec of each that has one, by the object's name.
async fn render_pods(test: &Test, values: &str) -> (Vec<Value>, BTreeMap<String, Value>) {
    let objects = documents(&helm(test, &format!("template refit charts/refit {values}")).await);
    let spec = |object: &Value| Some((object.name().into(), object.pointer("/spec/template/spec")?.clone()));
    let pods = objects.iter().filter_map(spec).collect();
    (objects, pods)
}

#[tokio::test]
async fn no_pod_goes_to_windows_and_no_daemon_to_fargate_whatever_the_values_select() {
    let test = Test::new().await;
    let required = "daemon.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution";
    let values =
        format!("--set manager.nodeSelector.pool=a --set-json {required}.nodeSelectorTerms=[{{}},{{}}]");
    let (_, pods) = render_pods(&test, &values).await;
    assert!(pods.contains_key("refit-check-webhooks") && pods.contains_key("refit-clean-up"));
    for (name, pod) in &pods {
        assert_eq!(pod["nodeSelector"]["kubernetes.io/os"], "linux", "{name}");
        assert_eq!(pod["nodeSelector"]["pool"] == "a", name != "kruise-daemon", "{name}");
    }
    let term = json!({"matchExpressions": [
        {"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]},
    ]});
    let path = format!("/{}/nodeSelectorTerms", required.trim_start_matches("daemon.").replace('.', "/"));
    assert_eq!(pods["kruise-daemon"].items(&path), [term.clone(), term]);
}

#[tokio::test]
async fn on_openshift_only_the_daemon_names_a_user_and_each_account_may_use_its_constraint() {
    let test = Test::new().await;
    for on_host in [false, true] {
        let values = format!("--api-versions security.openshift.io/v1 --set manager.hostNetwork={on_host}");
        let (objects, pods) = render_pods(&test, &values).await;
        let binds =
            |binding: &&Value, pod: &Value| binding["subjects"][0]["name"] == pod["serviceAccountName"];
        for (name, pod) in &pods {
            let bindings = objects.iter().filter(|binding| binds(binding, pod));
            let roles =
                bindings.filter_map(|it| objects.iter().find(|role| role.name() == it.text("/roleRef/name")));
            let rules = roles.flat_map(|role| role.items("/rules")).filter(|rule| rule["verbs"][0] == "use");
            let constraints: Vec<_> = rules.map(|rule| rule.text("/resourceNames/0")).collect();
            let context = &pod["containers"][0]["securityContext"];
            if name == "kruise-daemon" {
                assert_eq!(constraints, ["privileged"]);
                assert_eq!((context.int("/runAsUser"), context.text("/seLinuxOptions/type")), (0, "spc_t"));
            } else {
                assert_eq!(constraints, Vec::from_iter(on_host.then_some("hostnetwork-v2")), "{name}");
                assert!(context["runAsUser"].is_null() && context["runAsNonRoot"] == true, "{name}");
            }
        }
    }
}

#[tokio::test]
async fn the_webhook_port_is_the_kubelets_unless_the_kubelet_may_hold_it() {
    let test = Test::new().await;
    for (values, port) in [
        ("--api-versions networking.gke.io/v1", 10250),
        ("--api-versions vpcresources.k8s.aws/v1beta1", 9876),
        ("--set manager.hostNetwork=true", 9876),
        ("--set manager.webhook.port=9443", 9443),
    ] {
        let (_, pods) = render_pods(&test, &format!("--show-only templates/manager.yaml {values}")).await;
        let manager = &pods["kruise-controller-manager"]["containers"][0];
        assert_eq!(manager["ports"][0], json!({"name": "webhook-server", "containerPort": port}), "{values}");
        assert!(manager.items("/env").contains(&json!({"name": "WEBHOOK_PORT", "value": port.to_string()})));
    }
}
