//! Reads Kubernetes' protobuf encoding field by field, so that what is not kept is neither copied nor checked.
//!
//! Generated decoders refuse text that is not UTF-8, which the API server stores if a client sends it. Here it is
//! mended as in the server's JSON, so that no annotation can hide a pod.

use anyhow::{Context, Result, bail};
use refit_api::Time;

use crate::Str;

/// The value of one field. A field that is read as the wrong type gives that type's default.
#[derive(Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    number: u64,
    bytes: &'a [u8],
}

impl<'a> Field<'a> {
    pub(crate) fn message(bytes: &'a [u8]) -> Self {
        Field { number: 0, bytes }
    }

    /// The object in the envelope that the API server puts around every whole object.
    pub(crate) fn unwrapped(envelope: &'a [u8]) -> Result<Self> {
        Field::message(envelope.strip_prefix(b"k8s\0").context("not Kubernetes' protobuf")?).at(&[2])
    }

    /// Calls `visit` with the tag and value of each field of this message.
    pub(crate) fn each(self, mut visit: impl FnMut(u64, Field<'a>) -> Result<()>) -> Result<()> {
        let mut rest = self.bytes;
        while !rest.is_empty() {
            let key = varint(&mut rest)?;
            let (number, length) = match key & 7 {
                0 => (varint(&mut rest)?, 0),
                1 => (0, 8),
                2 => (0, varint(&mut rest)?),
                5 => (0, 4),
                other => bail!("a field has the unknown wire type {other}"),
            };
            let bytes = rest.split_off(..length.try_into()?).context("a field is longer than its message")?;
            visit(key >> 3, Field { number, bytes })?;
        }
        Ok(())
    }

    /// Builds a value from the fields of this message.
    pub(crate) fn read<T: Default>(
        self,
        mut fill: impl FnMut(&mut T, u64, Field<'a>) -> Result<()>,
    ) -> Result<T> {
        let mut value = T::default();
        self.each(|tag, field| fill(&mut value, tag, field))?;
        Ok(value)
    }

    /// The field that these tags lead to, if it is there.
    pub(crate) fn find(self, path: &[u64]) -> Result<Option<Self>> {
        let Some((wanted, deeper)) = path.split_first() else { return Ok(Some(self)) };
        let mut found = None;
        self.each(|tag, field| {
            found = if tag == *wanted { Some(field) } else { found };
            Ok(())
        })?;
        found.map_or(Ok(None), |field| field.find(deeper))
    }

    /// Like [`Field::find`], with the default for a field that is not there.
    pub(crate) fn at(self, path: &[u64]) -> Result<Self> {
        Ok(self.find(path)?.unwrap_or_default())
    }

    pub(crate) fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub(crate) fn text(self) -> Str<'a> {
        Str::mended(self.bytes)
    }

    pub(crate) fn int(self) -> i64 {
        self.number.cast_signed()
    }

    pub(crate) fn is_true(self) -> bool {
        self.number != 0
    }

    /// A time that is not set is sent as an empty message.
    pub(crate) fn time(self) -> Result<Option<Time>> {
        Ok(self.find(&[1])?.map(|seconds| Time::from_millis(seconds.int().saturating_mul(1000))))
    }

    /// One entry of a map of strings.
    pub(crate) fn pair(self) -> Result<(Str<'a>, Str<'a>)> {
        Ok((self.at(&[1])?.text(), self.at(&[2])?.text()))
    }
}

fn varint(rest: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *rest.split_off_first().context("a message ends inside a number")?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    bail!("a number is longer than 64 bits")
}
