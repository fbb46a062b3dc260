//! Asks the API server what the author of a request may do, so that no object lends its author Refit's rights.

use std::fmt;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use http::Method;
use kube::Client;
use refit_api::Findings;
use refit_cache::transport;
use serde_json::{Value, json};

use crate::Request;

const PATH: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const REVIEWS_AT_ONCE: usize = 8;
/// A refusal names at most this many missing rights.
const NAMED: usize = 6;

/// Something that Refit would do on an author's behalf.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access<'a> {
    pub verb: &'a str,
    pub group: &'a str,
    /// A resource as in an RBAC rule, such as `pods` or `pods/exec`.
    pub resource: &'a str,
    /// `None` means all namespaces.
    pub namespace: Option<&'a str>,
}

impl fmt::Display for Access<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        match self.namespace {
            Some(namespace) => write!(f, " in the namespace {namespace}"),
            None => write!(f, " in all namespaces"),
        }
    }
}

/// The user who made a request. A feature that uses this declares the rule `REVIEW_ACCESS`.
pub struct Author<'a> {
    client: &'a Client,
    request: &'a Request,
}

impl<'a> Author<'a> {
    /// Returns the author of `request`.
    pub fn of(client: &'a Client, request: &'a Request) -> Self {
        Self { client, request }
    }

    /// Returns whether the author could do this without Refit.
    pub async fn may(&self, access: Access<'_>) -> anyhow::Result<bool> {
        self.ask(access, self.review(access)).await
    }

    /// Returns whether the author may get this Secret of the request's namespace.
    pub(crate) async fn may_read_secret(&self, name: &str) -> anyhow::Result<bool> {
        let access =
            Access { verb: "get", group: "", resource: "secrets", namespace: Some(&self.request.namespace) };
        let mut review = self.review(access);
        review["spec"]["resourceAttributes"]["name"] = name.into();
        self.ask(access, review).await
    }

    async fn ask(&self, access: Access<'_>, review: Value) -> anyhow::Result<bool> {
        let review = review.to_string().into_bytes();
        let reply = transport::send(self.client, Method::POST, PATH, "application/json", review).await?;
        let reply = reply.success().with_context(|| format!("asking whether the author may {access}"))?;
        Ok(serde_json::from_str::<Value>(&reply)?["status"]["allowed"] == true)
    }

    /// Returns one error at `path`, which names the missing rights, unless the author has all of `needs`.
    pub async fn require(&self, path: &str, needs: &[Access<'_>]) -> anyhow::Result<Findings> {
        let reviews: Vec<_> = needs.iter().map(|access| self.may(*access)).collect();
        let allowed: Vec<_> = futures::stream::iter(reviews).buffered(REVIEWS_AT_ONCE).try_collect().await?;
        let missing = needs.iter().zip(allowed).filter(|(_, allowed)| !allowed);
        let missing: Vec<_> = missing.map(|(access, _)| access.to_string()).collect();
        let mut findings = Findings::default();
        if !missing.is_empty() {
            let (user, named) = (self.request.username(), missing[..missing.len().min(NAMED)].join(", or "));
            let rest = if missing.len() > NAMED { ", among other things" } else { "" };
            findings
                .error(path, format_args!("is forbidden, because the user {user:?} may not {named}{rest}"));
        }
        Ok(findings)
    }

    fn review(&self, access: Access<'_>) -> Value {
        let user = &self.request.user_info;
        let (resource, subresource) = access.resource.split_once('/').unwrap_or((access.resource, ""));
        json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": user.username,
                "uid": user.uid,
                "groups": user.groups,
                // A token's scopes are here, on OpenShift for example, and narrow what its user may do.
                "extra": user.extra,
                "resourceAttributes": {
                    "verb": access.verb,
                    "group": access.group,
                    "resource": resource,
                    "subresource": subresource,
                    "namespace": access.namespace.unwrap_or_default(),
                },
            },
        })
    }
}
