//! End-to-end tests against a real control plane: one module for each topic. See `docs/testing.md`.

mod api_versions;
mod budget;
mod cloneset;
mod daemon;
mod daemonset;
mod daemonset_differential;
mod extremes;
mod faults;
mod harness;
mod images;
mod in_place;
mod install;
mod kubelet;
mod manager;
mod plugin;
mod pod_encodings;
mod sidecarset;
mod spread;
mod statefulset;
mod statefulset_differential;
mod storage;
mod uniteddeployment;
mod versions;
mod volume_resize;
