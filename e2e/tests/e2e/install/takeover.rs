//! From stand-ins for OpenKruise's releases to Refit, and back.

mod argo_cd;
mod tenant;

use argo_cd::Application;
use refit_e2e::cluster::repository;
use refit_e2e::harness::image;
use refit_e2e::{Object, Test};
use serde_json::{Value, json};
use tenant::{Tenant, authority, create_crd_by_hand, create_once_served, has_old_entries};

use super::chart::documents;
use super::{
    CONFIGURATIONS, CRDS, assert_nothing_was_forbidden, bare_cluster, output_of, system_pods, try_helm,
};

const OLD_VALUES: &str = "--values e2e/tests/e2e/install/takeover/values.yaml";
const IMAGE: &str = concat!(
    "--set manager.image.repository=localhost:5000/refit,manager.image.tag=",
    env!("CARGO_PKG_VERSION")
);

fn stand_in(release: &str) -> String {
    format!("e2e/tests/stand-in-chart {OLD_VALUES} --set-string global.release={release}")
}

/// A release that Helm 3 manages with patches, or Helm 4 with server-side applies.
struct HelmRelease<'a> {
    test: &'a Test,
    is_helm_4: bool,
}

impl<'a> HelmRelease<'a> {
    async fn try_run(&self, line: &str) -> anyhow::Result<String> {
        if !self.is_helm_4 {
            return try_helm(self.test, line).await;
        }
        let mut helm = self.test.cluster.helm_4()?;
        helm.args(line.split(' ')).current_dir(repository());
        output_of(helm).await
    }

    async fn run(&self, line: &str) -> String {
        self.try_run(line).await.unwrap_or_else(|error| panic!("{error:#}"))
    }

    async fn try_take_over(&self, flags: &str) -> anyhow::Result<String> {
        self.try_run(&format!("upgrade kruise charts/refit --reset-then-reuse-values {IMAGE} {flags}")).await
    }

    /// Leaves the stand-in running as revision 2.
    async fn install_stand_in(&self, release: &str) -> Tenant<'a> {
        self.run(&format!("install kruise {} --set global.onlyCRDs=true", stand_in(release))).await;
        let tenant = Tenant::move_in(self.test).await;
        self.run(&format!("upgrade kruise {} --wait", stand_in(release))).await;
        tenant
    }

    /// Applies Refit's manifest with managers that cannot start, and gives up.
    async fn interrupt_a_takeover(&self, tenant: &Tenant<'_>) {
        let flags = "--set manager.extraArgs={--no-such-flag} --no-hooks --wait --timeout 1s";
        tenant.is_guarded_during(async { drop(self.try_take_over(flags).await.unwrap_err()) }).await;
        let rights = self.test.get("clusterroles", "refit-takeover-role").await.to_string();
        assert!(rights.contains("\"manager\"") && rights.contains("\"certs\""), "{rights}");
    }

    async fn take_over(&self, tenant: &Tenant<'_>) {
        let (test, old_authority) = (self.test, authority(self.test).await);
        let mark = test.cluster.log_mark();
        let upgrade = async {
            let notes = self.try_take_over("--wait").await.unwrap_or_else(|error| panic!("{error:#}"));
            assert!(
                notes.contains("EphemeralJobController=true") && notes.contains("argoproj.io"),
                "{notes}"
            );
        };
        tenant.is_guarded_during(upgrade).await;
        tenant.every_kind_is_served().await;
        tenant.assert_versions_are_unchanged().await;
        tenant.assert_nothing_is_lost().await;
        assert_eq!(authority(test).await, old_authority);
        test.wait_until_gone("clusterroles", "refit-takeover-role").await;
        assert!(!test.get("clusterroles", "kruise-manager-role").await.to_string().contains("stand-in"));
        assert_nothing_was_forbidden(test, mark);
    }

    async fn roll_back(&self, tenant: &Tenant<'_>) {
        self.run("rollback kruise 2").await;
        assert!(has_old_entries(self.test).await);
        assert_eq!(self.test.api.get(CONFIGURATIONS).await.unwrap().items("/items").len(), 1);
        let deployment = "/apis/apps/v1/namespaces/kruise-system/deployments/kruise-controller-manager";
        let deployment = self.test.api.get(deployment).await.unwrap();
        assert_eq!(deployment.text("/spec/template/spec/containers/0/image"), image("1"));
        tenant.assert_versions_are_unchanged().await;
        tenant.assert_nothing_is_lost().await;
        // Until its pod is gone, Refit's daemon goes on asking for what the old role refuses.
        let is_stand_in = |pod: &Value| pod.text("/spec/containers/0/image") == image("1");
        let is_replaced =
            async || system_pods(self.test, "control-plane=daemon").await.iter().all(is_stand_in);
        self.test.wait_until("Refit's daemon to be gone", is_replaced).await;
    }

    /// Returns the objects that an upgrade would apply, and the managers' gates among them.
    async fn preview(&self, flags: &str) -> (Vec<Value>, String) {
        let release =
            self.run(&format!("upgrade kruise charts/refit --dry-run=server -o json {flags}")).await;
        let objects = documents(serde_json::from_str::<Value>(&release).unwrap().text("/manifest"));
        let managers = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
        let gates = managers.text("/spec/template/spec/containers/0/args/0").to_owned();
        (objects, gates)
    }
}

async fn forgotten_values_lose_no_gate_and_no_namespace(helm: &HelmRelease<'_>) {
    let (objects, gates) = helm.preview("--set installation.createNamespace=false").await;
    assert!(gates.contains("CloneSetPartitionRollback=true"), "{gates}");
    assert!(objects.iter().any(|object| object.name() == "kruise-system"), "Helm would delete it");
    let refusal = helm.try_take_over("--set installation.namespace=default").await.unwrap_err().to_string();
    assert!(refusal.contains("installation.namespace must be kruise-system"), "{refusal}");
}

async fn what_would_be_left_unattended_stops_the_takeover(helm: &HelmRelease<'_>) {
    let test = helm.test;
    // This kind stands for one that a later release of OpenKruise adds.
    create_crd_by_hand(test, "Novelty", "novelties").await;
    let novelty =
        json!({"apiVersion": "apps.kruise.io/v1alpha1", "kind": "Novelty", "metadata": {"name": "new"}});
    create_once_served(test, &novelty).await;
    let refusal =
        helm.try_take_over("--set gates.EphemeralJobController=false").await.unwrap_err().to_string();
    let novel = format!("Novelty is newer than this release of Refit: {}/new", test.namespace);
    assert!(refusal.contains(&novel) && refusal.contains("feature gate EphemeralJobController"), "{refusal}");
    let pods = system_pods(test, "control-plane").await;
    assert!(pods.iter().all(|pod| pod.text("/spec/containers/0/image") == image("1")));
    test.delete("novelties", "new").await;
}

async fn a_later_upgrade_keeps_what_was_carried_over(helm: &HelmRelease<'_>) {
    let (objects, gates) = helm.preview("--reset-then-reuse-values").await;
    assert!(gates.contains("EphemeralJobController=true"), "{gates}");
    let named = |name: &str| objects.iter().find(|object| object.name() == name);
    assert!(named("kruise-manager-role").unwrap().to_string().contains("argoproj.io"));
    assert_eq!(named("sidecarsets.apps.kruise.io").unwrap().items("/spec/versions").len(), 1);
    assert!(named("ephemeraljobs.apps.kruise.io").is_some() && named("refit-takeover-role").is_none());
}

#[tokio::test]
async fn helm_3_takes_over_from_1_5_after_an_attempt_that_was_rolled_back_and_goes_back_again() {
    let Some(test) = bare_cluster().await else { return };
    let helm = HelmRelease { test: &test, is_helm_4: false };
    let tenant = helm.install_stand_in("1.5").await;
    forgotten_values_lose_no_gate_and_no_namespace(&helm).await;
    what_would_be_left_unattended_stops_the_takeover(&helm).await;
    helm.interrupt_a_takeover(&tenant).await;
    helm.roll_back(&tenant).await;

    helm.take_over(&tenant).await;
    a_later_upgrade_keeps_what_was_carried_over(&helm).await;
    helm.roll_back(&tenant).await;
}

#[tokio::test]
async fn helm_4_finishes_an_interrupted_takeover_from_1_9_and_goes_back() {
    let Some(test) = bare_cluster().await else { return };
    let helm = HelmRelease { test: &test, is_helm_4: true };
    let tenant = helm.install_stand_in("1.9").await;
    helm.interrupt_a_takeover(&tenant).await;
    helm.take_over(&tenant).await;
    helm.roll_back(&tenant).await;
}

#[tokio::test]
async fn argo_cd_takes_over_from_1_7_in_one_sync_and_moves_to_the_new_versions_in_another() {
    let Some(test) = bare_cluster().await else { return };
    let mut application = Application::new(&test);
    application.sync(&format!("{} --set global.onlyCRDs=true", stand_in("1.7"))).await;
    let tenant = Tenant::move_in(&test).await;
    application.sync(&stand_in("1.7")).await;

    let (mark, old_authority) = (test.cluster.log_mark(), authority(&test).await);
    // Without `lookup`, the chart cannot work these out.
    let needed = "--set gates.EphemeralJobController=true,installation.roleListGroups={argoproj.io}";
    let refit = format!("charts/refit {OLD_VALUES} {IMAGE} {needed}");
    tenant.is_guarded_during(application.sync(&refit)).await;
    tenant.every_kind_is_served().await;
    tenant.assert_versions_are_unchanged().await;

    tenant.is_guarded_during(application.sync(&format!("{refit} --set crds.upgradeVersions=true"))).await;
    let crd = test.api.get(&format!("{CRDS}/daemonsets.apps.kruise.io")).await.unwrap();
    assert_eq!(crd["status"]["storedVersions"], json!(["v1alpha1", "v1beta1"]));
    let sets = "daemonsets.v1beta1.apps.kruise.io";
    test.patch(sets, "agent", json!({"spec": {"minReadySeconds": 1}})).await;
    let is_observed = |set: &Value| set["status"]["observedGeneration"] == set["metadata"]["generation"];
    let set = test.wait_for_object(sets, "agent", "to be observed", is_observed).await;
    let pods = test.list("pods", "app=agent").await;
    assert_eq!(pods[0]["metadata"]["labels"]["controller-revision-hash"], set["status"]["updateRevision"]);
    test.wait_until("Refit to judge every request", async || tenant.assert_is_guarded().await).await;
    tenant.assert_nothing_is_lost().await;
    assert_eq!(authority(&test).await, old_authority);
    assert_nothing_was_forbidden(&test, mark);
}
