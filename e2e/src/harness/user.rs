//! Requests from a user who has only one role.

use serde_json::{Value, json};

use super::{Manifest, Test};
use crate::Api;
use crate::api::{ApiError, Reply};

/// Where a role is bound.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    InNamespace,
    ClusterWide,
}

/// A user whom the test impersonates. For kubectl, pass `--as` with the name.
pub struct User<'a> {
    pub name: String,
    pub api: Api,
    test: &'a Test,
}

impl Test {
    /// Returns a new user who has this ClusterRole and no other, once the binding is in force.
    pub async fn user_with_role(&self, role: &str, bound: Bound) -> User<'_> {
        let name = format!("{}-{:08x}", self.namespace, fastrand::u32(..));
        let api =
            Api::connect_as(&self.cluster.kubeconfig(), Some(&name)).await.expect("connecting as a user");
        let rules = async || {
            let review = json!({"spec": {"namespace": self.namespace}});
            let reply = api.post("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review).await;
            reply.expect("asking for a user's rules").object["status"]["resourceRules"]
                .as_array()
                .map(Vec::len)
        };
        let before = rules().await;
        self.create(json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": if bound == Bound::InNamespace { "RoleBinding" } else { "ClusterRoleBinding" },
            "metadata": {"name": name},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
            "subjects": [{"kind": "User", "name": name}],
        }))
        .await;
        self.wait_until("the role to be in force", async || rules().await > before).await;
        User { name, api, test: self }
    }
}

impl User<'_> {
    /// Like [`Test::try_create`], as this user.
    pub async fn try_create(&self, manifest: impl Manifest) -> Result<Reply, ApiError> {
        let (collection, object) = self.test.place(manifest).await?;
        self.api.post(&collection, &object).await
    }

    /// Sends a merge patch as this user. `name` may end in a subresource, as in `web/status`.
    pub async fn try_patch(&self, resource: &str, name: &str, patch: Value) -> Result<Reply, ApiError> {
        let path = format!("{}/{name}", self.test.path(resource).await);
        self.api.patch(&path, crate::api::MERGE_PATCH, &patch).await
    }
}
