//! Lists and watch streams, in either of the encodings that the API server may answer with.

use anyhow::{Context, Result};
use http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::warn;

use crate::protobuf::Field;
use crate::transport::{Refusal, RefusalCause, RefusalDetails};
use crate::{Str, View, WireMeta};

const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

#[derive(Clone, Copy)]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

/// One object, not decoded yet.
#[derive(Clone, Copy)]
pub(crate) enum Encoded<'a> {
    Json(&'a str),
    Protobuf(Field<'a>),
}

pub(crate) struct Page<'a> {
    pub(crate) items: Vec<Encoded<'a>>,
    pub(crate) resource_version: u64,
    /// This is the token for the next page, and is empty on the last page.
    pub(crate) next: String,
}

pub(crate) struct WatchEvent<'a> {
    pub(crate) kind: Str<'a>,
    pub(crate) object: Encoded<'a>,
}

impl Encoding {
    /// The `Accept` header. Protobuf costs both sides a fraction of what JSON does.
    pub(crate) fn accepted(reads_protobuf: bool) -> &'static str {
        if reads_protobuf {
            "application/vnd.kubernetes.protobuf, application/json"
        } else {
            "application/json"
        }
    }

    pub(crate) fn of(headers: &HeaderMap) -> Self {
        match headers.get(header::CONTENT_TYPE) {
            Some(kind) if kind.as_bytes().starts_with(PROTOBUF.as_bytes()) => Encoding::Protobuf,
            _ => Encoding::Json,
        }
    }

    pub(crate) fn page(self, body: &[u8]) -> Result<Page<'_>> {
        match self {
            Encoding::Json => json_page(body),
            Encoding::Protobuf => protobuf_page(body),
        }
    }

    /// Takes the first event off a watch's stream, if it has arrived whole.
    pub(crate) fn next_event<'a>(self, stream: &mut &'a [u8]) -> Result<Option<WatchEvent<'a>>> {
        match self {
            Encoding::Json => {
                let line = memchr::memchr(b'\n', stream).and_then(|end| stream.split_off(..=end));
                line.map(json_event).transpose()
            }
            Encoding::Protobuf => {
                let Some((length, rest)) = stream.split_first_chunk() else { return Ok(None) };
                let length = u32::from_be_bytes(*length).try_into()?;
                let Some((frame, rest)) = rest.split_at_checked(length) else { return Ok(None) };
                *stream = rest;
                protobuf_event(Field::message(frame)).map(Some)
            }
        }
    }

    /// The one object in the body of a reply.
    pub(crate) fn object(self, body: &[u8]) -> Result<Encoded<'_>> {
        Ok(match self {
            Encoding::Json => Encoded::Json(str::from_utf8(body)?),
            Encoding::Protobuf => Encoded::Protobuf(Field::unwrapped(body)?),
        })
    }

    /// What the API server says in the body of an error.
    pub(crate) fn refusal(self, code: u16, body: &[u8]) -> Refusal {
        let mut refusal = self.object(body).map(Encoded::refusal).unwrap_or_default();
        if refusal.message.is_empty() {
            refusal.message = format!("the API server answered with status {code}");
        }
        refusal
    }
}

impl<'a> Encoded<'a> {
    /// One unreadable object is logged and left out, so that it stops no other.
    pub(crate) fn view<V: View>(self) -> Option<V> {
        let view = match (self, V::FROM_PROTOBUF) {
            (Encoded::Json(json), _) => V::decode(json).map_err(Into::into),
            (Encoded::Protobuf(message), Some(decode)) => decode(message.bytes()),
            (Encoded::Protobuf(_), None) => Err(anyhow::anyhow!("protobuf was not asked for")),
        };
        view.inspect_err(|error| {
            let object = self.meta().map(|meta| meta.view().key().to_string()).unwrap_or_default();
            warn!(resource = V::RESOURCE.plural, object, "cannot read an object: {error}");
        })
        .ok()
    }

    /// Reads the object as a `Status`.
    pub(crate) fn refusal(self) -> Refusal {
        match self {
            Encoded::Json(json) => serde_json::from_str(json).unwrap_or_default(),
            Encoded::Protobuf(status) => {
                let text = |of: Field<'_>, tag| of.at(&[tag]).unwrap_or_default().text().to_owned();
                let details = status.at(&[5]).and_then(|details| {
                    details.read(|details: &mut RefusalDetails, tag, cause| {
                        let cause = || RefusalCause { reason: text(cause, 1), message: text(cause, 2) };
                        details.causes.extend((tag == 4).then(cause));
                        Ok(())
                    })
                });
                Refusal {
                    message: text(status, 3),
                    reason: text(status, 4),
                    details: details.unwrap_or_default(),
                }
            }
        }
    }

    pub(crate) fn meta(self) -> Result<WireMeta<'a>> {
        match self {
            Encoded::Json(json) => Ok(WireMeta::of(json)?),
            Encoded::Protobuf(message) => WireMeta::from_protobuf(message),
        }
    }
}

fn json_page(body: &[u8]) -> Result<Page<'_>> {
    #[derive(Deserialize)]
    struct List<'a> {
        metadata: ListMeta,
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ListMeta {
        resource_version: String,
        #[serde(default, rename = "continue")]
        next: String,
    }

    let List { metadata, items } = serde_json::from_slice(body)?;
    let items = items.into_iter().flatten().map(|item| Encoded::Json(item.get())).collect();
    Ok(Page { items, resource_version: metadata.resource_version.parse()?, next: metadata.next })
}

fn protobuf_page(body: &[u8]) -> Result<Page<'_>> {
    let list = Field::unwrapped(body)?;
    let items = list.read(|items: &mut Vec<_>, tag, item| {
        items.extend((tag == 2).then_some(Encoded::Protobuf(item)));
        Ok(())
    })?;
    Ok(Page {
        items,
        resource_version: list.at(&[1, 2])?.text().parse()?,
        next: list.at(&[1, 3])?.text().to_owned(),
    })
}

fn json_event(line: &[u8]) -> Result<WatchEvent<'_>> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow, rename = "type")]
        kind: Str<'a>,
        object: &'a RawValue,
    }

    let Line { kind, object } = serde_json::from_slice(line).context("a watch sent something unreadable")?;
    Ok(WatchEvent { kind, object: Encoded::Json(object.get()) })
}

fn protobuf_event(frame: Field<'_>) -> Result<WatchEvent<'_>> {
    let object = Field::unwrapped(frame.at(&[2, 1])?.bytes())?;
    Ok(WatchEvent { kind: frame.at(&[1])?.text(), object: Encoded::Protobuf(object) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pod;

    fn field(tag: u8, content: &[u8]) -> Vec<u8> {
        [&[tag << 3 | 2, u8::try_from(content.len()).unwrap()], content].concat()
    }

    fn added(annotation: &[u8]) -> Vec<u8> {
        let entry = [field(1, b"refit.dev/note"), field(2, annotation)].concat();
        let pod = field(1, &[field(1, b"web"), field(6, b"7"), field(12, &entry)].concat());
        let envelope = [b"k8s\0", &*field(2, &pod)].concat();
        let frame = [field(1, b"ADDED"), field(2, &field(1, &envelope))].concat();
        [&u32::try_from(frame.len()).unwrap().to_be_bytes(), &*frame].concat()
    }

    fn first_pod(encoding: Encoding, mut stream: &[u8]) -> Option<Pod> {
        encoding.next_event(&mut stream).ok()??.object.view()
    }

    #[test]
    fn text_that_is_not_utf8_does_not_hide_a_pod() {
        let pod = first_pod(Encoding::Protobuf, &added(b"a\xffb")).unwrap();
        assert_eq!(pod.meta.annotations.get("refit.dev/note"), Some("a\u{fffd}b"));
    }

    /// The tags are those of `Status`, `StatusDetails` and `StatusCause` in `meta/v1/generated.proto`.
    #[test]
    fn a_refusal_in_protobuf_has_its_causes() {
        let cause =
            |reason, message| field(4, &[field(1, reason), field(2, message), field(3, b"spec")].concat());
        let (name, retry_after) = (field(1, b"web-0"), vec![5 << 3, 10]);
        let details =
            [name, cause(b"PodUnavailableBudget", b"web"), cause(b"Other", b""), retry_after].concat();
        let status = [field(2, b"Failure"), field(3, b"denied"), field(4, b"Forbidden"), field(5, &details)];
        let envelope = [b"k8s\0", &*field(2, &status.concat())].concat();
        let refusal = Encoding::Protobuf.refusal(403, &envelope);
        assert_eq!((&*refusal.message, &*refusal.reason), ("denied", "Forbidden"));
        let causes: Vec<_> = refusal.details.causes.iter().map(|it| (&*it.reason, &*it.message)).collect();
        assert_eq!(causes, [("PodUnavailableBudget", "web"), ("Other", "")]);
    }

    #[test]
    fn an_event_is_taken_only_once_it_is_whole() {
        let line = br#"{"type":"ADDED","object":{"metadata":{"name":"web","resourceVersion":"7"}}}"#;
        for (encoding, event) in
            [(Encoding::Protobuf, added(b"")), (Encoding::Json, [line, &b"\n"[..]].concat())]
        {
            for length in 0..event.len() {
                let mut stream = &event[..length];
                assert!(encoding.next_event(&mut stream).unwrap().is_none());
                assert_eq!(stream.len(), length);
            }
            assert_eq!(first_pod(encoding, &event).unwrap().meta.resource_version, 7);
        }
    }

    #[test]
    fn damaged_protobuf_gives_a_pod_or_nothing_but_no_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let readable = (0..20_000).filter(|_| {
            let mut event = added(b"note");
            for _ in 0..random.usize(1..4) {
                let at = random.usize(4..event.len());
                event[at] = random.u8(..);
            }
            first_pod(Encoding::Protobuf, &event).is_some()
        });
        assert!((1..20_000).contains(&readable.count()));
    }
}
