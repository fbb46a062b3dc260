//! The requests with which users steer a staged rollout.

use std::fmt;

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestVerb {
    /// Passes this stage.
    Promote(u32),
    Skip,
    Abort,
    Retry,
}

/// A value of the annotation [`REQUEST`](super::REQUEST). Each value acts once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RolloutRequest<'a> {
    pub verb: RequestVerb,
    /// The hash that ends the name of the revision that the request is for.
    pub hash: &'a str,
    /// Any text, which makes the value differ from an earlier one. It may be empty.
    pub nonce: &'a str,
}

impl<'a> RolloutRequest<'a> {
    /// A longer value is no request.
    pub const MAX_BYTES: usize = 200;

    /// Reads `promote:HASH:STAGE`, `skip:HASH`, `abort:HASH` or `retry:HASH`, each with an optional `:NONCE`.
    pub fn parse(value: &'a str) -> Option<Self> {
        let split = |text: &'a str| text.split_once(':').unwrap_or((text, ""));
        let (verb, rest) = split(value);
        let (hash, rest) = split(rest);
        let (verb, nonce) = match verb {
            "promote" => (RequestVerb::Promote(split(rest).0.parse().ok()?), split(rest).1),
            "skip" => (RequestVerb::Skip, rest),
            "abort" => (RequestVerb::Abort, rest),
            "retry" => (RequestVerb::Retry, rest),
            _ => return None,
        };
        (!hash.is_empty() && value.len() <= Self::MAX_BYTES).then_some(Self { verb, hash, nonce })
    }
}

impl fmt::Display for RolloutRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hash = self.hash;
        match self.verb {
            RequestVerb::Promote(stage) => write!(f, "promote:{hash}:{stage}"),
            RequestVerb::Skip => write!(f, "skip:{hash}"),
            RequestVerb::Abort => write!(f, "abort:{hash}"),
            RequestVerb::Retry => write!(f, "retry:{hash}"),
        }?;
        if self.nonce.is_empty() { Ok(()) } else { write!(f, ":{}", self.nonce) }
    }
}
