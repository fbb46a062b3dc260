//! End-to-end tests against a real control plane: one module for each topic. See `docs/testing.md`.

mod cloneset;
mod daemon;
mod harness;
mod in_place;
mod kubelet;
mod manager;
mod storage;
