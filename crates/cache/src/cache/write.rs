//! Sends a write, and takes its reply into the stores.

use std::time::Duration;

use anyhow::Result;
use http::{HeaderValue, Method, Request, header};

use super::Cache;
use crate::encoding::Encoding;
use crate::transport::{self, Refusal};
use crate::{Key, Resource, Uid};

/// What the API server said to a write.
pub enum Answer {
    Stored { resource_version: u64 },
    Failed { code: u16, retry_after: Option<Duration>, refusal: Refusal },
}

/// What the reply to a write tells the stores.
#[derive(Clone, Copy)]
pub enum WriteEffect<'a> {
    /// The reply is the object's new state.
    Stores,
    /// This object is gone, or terminating.
    Deletes(&'a Key, &'a Uid),
    /// The reply is not a stored object, as after a dry run.
    NotInReply,
}

impl Cache {
    /// Sends a write, and takes its reply into the stores. After an error, the write may have been carried out.
    pub async fn write(
        &self,
        resource: &Resource,
        mut request: Request<Vec<u8>>,
        effect: WriteEffect<'_>,
    ) -> Result<Answer> {
        let stores = self.stores_of(resource);
        let reads_protobuf = !stores.is_empty() && stores.iter().all(|store| store.reads_protobuf());
        let accepted = HeaderValue::from_static(Encoding::accepted(reads_protobuf));
        request.headers_mut().insert(header::ACCEPT, accepted);
        let (is_creation, before) = (request.method() == Method::POST, self.position(resource));
        let complete_to = stores.iter().map(|store| store.complete_to()).max().unwrap_or(0);
        let (head, body) = transport::exchange(&self.0.client, request.map(Into::into)).await?;
        let (encoding, code) = (Encoding::of(&head.headers), head.status.as_u16());
        if !head.status.is_success() {
            let seconds = head.headers.get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            let retry_after = seconds.map(Duration::from_secs);
            return Ok(Answer::Failed { code, retry_after, refusal: encoding.refusal(code, &body) });
        }
        let object = encoding.object(&body)?;
        let meta = object.meta().unwrap_or_default();
        let (resource_version, mut is_suspect) = (meta.resource_version(), false);
        if let (WriteEffect::Stores, Some((rewinds, _))) = (effect, before)
            && (1..=complete_to).contains(&resource_version)
        {
            if is_creation {
                self.0.rewinds.notice(rewinds, complete_to, resource_version);
            } else {
                // A write that changes nothing is answered with the state that the cache has.
                let mut cached = stores.iter().filter_map(|store| store.resource_version_of(&meta.key()));
                is_suspect = cached.any(|cached| cached != resource_version);
            }
        }
        for store in stores {
            match effect {
                WriteEffect::NotInReply => {}
                // A deletion is answered with a `Status`, or with the object, which may linger.
                WriteEffect::Deletes(key, uid) if !meta.is_terminating() => store.forget(key, uid),
                // The watch has brought this state already.
                _ if resource_version <= store.complete_to() => {}
                _ => store.absorb(object),
            }
        }
        if is_suspect {
            // The write was stored whatever becomes of the check, which the next such reply repeats.
            _ = self.check_for_rewind(resource).await;
        }
        Ok(Answer::Stored { resource_version })
    }
}
