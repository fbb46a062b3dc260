//! ContainerRecreateRequest: restarts containers of a running pod.
//!
//! The node daemon stops the containers. The manager asks the budgets, takes the pod out of service, tells the daemon
//! what the kubelet reports, applies the deadlines and cleans up.

mod admission;
mod controller;
mod feature;
mod plan;
mod release;
mod snapshot;
#[cfg(test)]
mod tests;

pub use feature::FEATURE;
