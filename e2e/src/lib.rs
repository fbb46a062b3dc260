//! Refit's test cluster and the harness of its end-to-end tests. See `docs/testing.md`.

pub mod api;
pub mod bench;
pub mod cluster;
pub mod harness;
mod json;
pub mod net;
pub mod proxy;
pub mod sim;
pub mod wait;
pub mod webhook_service;

pub use api::{Api, ApiError, Reply};
pub use cluster::Cluster;
pub use harness::Test;
pub use json::Object;
