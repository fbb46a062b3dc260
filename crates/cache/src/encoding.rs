//! Lists and watch streams, in either of the encodings that the API server may answer with.

use anyhow::{Context, Result};
use http::{HeaderMap, header};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::warn;

use crate::protobuf::Field;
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
    pub(crate) version: u64,
    /// The token for the next page; empty on the last.
    pub(crate) next: String,
}

pub(crate) struct Event<'a> {
    pub(crate) kind: Str<'a>,
    pub(crate) object: Encoded<'a>,
}

impl Encoding {
    /// The `Accept` header for a view. Protobuf costs the API server a fraction of what JSON does.
    pub(crate) fn accepted_for<V: View>() -> &'static str {
        match V::FROM_PROTOBUF {
            Some(_) => "application/vnd.kubernetes.protobuf, application/json",
            None => "application/json",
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
    pub(crate) fn next_event<'a>(self, stream: &mut &'a [u8]) -> Result<Option<Event<'a>>> {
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

    /// What the API server says in the body of an error.
    pub(crate) fn refusal(self, body: &[u8]) -> Option<String> {
        let message = match self {
            Encoding::Json => serde_json::from_slice::<crate::transport::Refusal>(body).ok()?.message,
            Encoding::Protobuf => Field::unwrapped(body).ok()?.at(&[3]).ok()?.text().to_owned(),
        };
        Some(message).filter(|message| !message.is_empty())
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
    Ok(Page { items, version: metadata.resource_version.parse()?, next: metadata.next })
}

fn protobuf_page(body: &[u8]) -> Result<Page<'_>> {
    let list = Field::unwrapped(body)?;
    let items = list.read(|items: &mut Vec<_>, tag, item| {
        items.extend((tag == 2).then_some(Encoded::Protobuf(item)));
        Ok(())
    })?;
    Ok(Page { items, version: list.at(&[1, 2])?.text().parse()?, next: list.at(&[1, 3])?.text().to_owned() })
}

fn json_event(line: &[u8]) -> Result<Event<'_>> {
    #[derive(Deserialize)]
    struct Line<'a> {
        #[serde(borrow, rename = "type")]
        kind: Str<'a>,
        object: &'a RawValue,
    }

    let Line { kind, object } = serde_json::from_slice(line).context("a watch sent something unreadable")?;
    Ok(Event { kind, object: Encoded::Json(object.get()) })
}

fn protobuf_event(frame: Field<'_>) -> Result<Event<'_>> {
    let object = Field::unwrapped(frame.at(&[2, 1])?.bytes())?;
    Ok(Event { kind: frame.at(&[1])?.text(), object: Encoded::Protobuf(object) })
}
