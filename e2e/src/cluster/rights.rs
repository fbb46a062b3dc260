//! The manager and the daemon run under the chart's roles, as rendered for their feature gates.

use std::{fs, io::Read, io::Seek, io::SeekFrom};

use super::{Cluster, MANAGER_USER, daemon::DAEMON_USER, repository, run};

/// The API groups of the workloads that tests define for themselves.
const TEST_GROUPS: &str = "{budget.example.com,example.com}";

impl Cluster {
    /// Applies some of the chart's templates, rendered with the gates among `flags`.
    pub(super) async fn apply_chart(&self, templates: &[&str], flags: &[String]) -> anyhow::Result<()> {
        let mut helm = self.tool("helm");
        helm.args(["template", "refit"])
            .arg(repository().join("charts/refit"))
            .arg(format!("--set-literal=featureGates={}", gates_in(flags)))
            .arg(format!("--set=installation.roleListGroups={TEST_GROUPS}"))
            .args(templates.iter().map(|name| format!("--show-only=templates/{name}.yaml")));
        // Unlike `helm install`, `helm template` does not ask the API server which APIs it has.
        if self
            .api()
            .await?
            .get("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies")
            .await
            .is_ok()
        {
            helm.arg("--api-versions=admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy");
        }
        let file = self.data("chart.yaml");
        let mut kubectl = self.tool("kubectl");
        kubectl.args(["apply", "--server-side", "--force-conflicts", "--filename"]).arg(&file);
        let apply = move || {
            fs::write(file, run(&mut helm)?)?;
            run(&mut kubectl)
        };
        tokio::task::spawn_blocking(apply).await??;
        Ok(fs::write(self.data("granted-gates"), gates_in(flags))?)
    }

    /// Makes the roles fit a manager with these flags.
    pub(super) async fn grant(&self, flags: &[String]) -> anyhow::Result<()> {
        if fs::read_to_string(self.data("granted-gates"))? == gates_in(flags) {
            return Ok(());
        }
        self.apply_chart(&["rbac"], flags).await
    }

    /// Returns the present position in the API server's log, for [`Cluster::forbidden_since`].
    pub fn log_mark(&self) -> u64 {
        fs::metadata(self.process("kube-apiserver").log_file()).map_or(0, |file| file.len())
    }

    /// An API server that is starting refuses everything until it has read the roles.
    pub(super) fn overlook_refusals_so_far(&self) -> anyhow::Result<()> {
        Ok(fs::write(self.data("overlooked"), self.log_mark().to_string())?)
    }

    /// Returns the requests of the manager, the daemon and the clean-up Job that RBAC has refused since `mark`.
    pub fn forbidden_since(&self, mark: u64) -> anyhow::Result<Vec<String>> {
        let (mut file, mut log) = (fs::File::open(self.process("kube-apiserver").log_file())?, Vec::new());
        let overlooked = fs::read_to_string(self.data("overlooked")).map_or(Ok(0), |mark| mark.parse())?;
        file.seek(SeekFrom::Start(mark.max(overlooked)))?;
        file.read_to_end(&mut log)?;
        let log = String::from_utf8_lossy(&log);
        let refusals = log.lines().filter_map(|line| Some(line.split_once("] RBAC")?.1));
        let users = [MANAGER_USER, DAEMON_USER, "system:serviceaccount:kruise-system:refit-clean-up"];
        let ours = refusals.filter(|line| users.iter().any(|user| line.contains(user)));
        let mut ours: Vec<_> = ours.map(String::from).collect();
        ours.sort();
        ours.dedup();
        Ok(ours)
    }
}

fn gates_in(flags: &[String]) -> String {
    let line = flags.join(" ").replace("-feature-gates ", "-feature-gates=");
    let values =
        line.split(' ').filter_map(|flag| flag.trim_start_matches('-').strip_prefix("feature-gates="));
    values.collect::<Vec<_>>().join(",")
}
