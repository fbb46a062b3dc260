//! End-to-end tests against a real control plane: one module for each topic. See `docs/testing.md`.

mod budget;
mod cloneset;
mod daemon;
mod harness;
mod images;
mod in_place;
mod kubelet;
mod manager;
mod statefulset;
mod statefulset_differential;
mod spread;
mod storage;
