//! Shared informers: one watch for each kind, kept as slim, interned views that readers share by `Arc`.
//!
//! The replies to Refit's own writes are fed into the same stores ([`Cache::write`]), so no reader sees
//! a state from before those writes.

mod cache;
mod custom;
mod encoding;
mod informer;
mod labels;
mod meta;
mod namespace;
mod node;
mod paging;
pub mod pod;
mod protobuf;
mod pvc;
mod resource;
mod revision;
mod rewinds;
mod served;
mod store;
mod text;
pub mod transport;

pub use cache::{Answer, Cache, TemporaryStore, WriteEffect};
pub use custom::Custom;
pub use labels::Labels;
pub use meta::{Key, Meta, Owner, Uid, WireMeta};
pub use namespace::Namespace;
pub use node::{Node, Taint};
pub use pod::Pod;
pub use pvc::{Expansion, ExpansionStage, Pvc, PvcSpec, StorageClass};
pub use resource::Resource;
pub use revision::{Revision, RevisionData};
pub use served::discover_versions;
pub use store::{Index, Store, View};
pub use text::{Name, Shared, Str, Text};
