//! End-to-end tests against a real control plane: one module for each topic. See `docs/testing.md`.

mod harness;
mod kubelet;
mod manager;
mod storage;
