//! Writes that meet an outage of the API server.

use super::*;

const OUTAGE: Duration = Duration::from_secs(40);

/// Returns the write's outcome, and whether it was stored.
async fn through_an_outage(write: Write) -> (Outcome, bool) {
    let (ends, answered) = (Instant::now() + OUTAGE, AnsweredWrites::default());
    let stored = answered.clone();
    let serve = move |request: Request<Body>| {
        let is_up = Instant::now() >= ends;
        if is_up && request.method() != Method::GET {
            stored.lock().push(request.uri().to_string());
        }
        let body = Body::from(object("u", 1, json!({})).to_string().into_bytes());
        std::future::ready(if is_up { Ok(Response::new(body)) } else { Err("connection refused") })
    };
    let client = kube::Client::new(tower::service_fn(serve), "shop");
    let cache = Cache::new(client.clone(), None);
    let context = Context::new(client, cache, Gates::default(), Leadership::new(), Settings::default());
    lead(&context);
    let outcome = context.write(&[write]).await;
    (outcome, !answered.lock().is_empty())
}

#[tokio::test(start_paused = true)]
async fn a_patch_to_a_pod_is_planned_again_and_other_writes_are_sent_again() {
    let unchanged = |resource| Target { resource_version: Some(1), ..target(resource) };
    let patch = |resource| Write::patch(unchanged(resource), json!({}));
    assert_eq!(through_an_outage(patch(Pod::RESOURCE)).await, (Outcome::Stale, false));
    assert_eq!(through_an_outage(patch(Pod::RESOURCE).dry_run()).await, (Outcome::Stale, false));
    assert_eq!(through_an_outage(patch(Pvc::RESOURCE)).await, (Outcome::Applied, true));
    assert_eq!(through_an_outage(Write::delete(unchanged(Pod::RESOURCE))).await, (Outcome::Applied, true));
}
