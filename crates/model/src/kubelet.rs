//! What a kubelet writes into a pod's status. There are two models of that.
//!
//! [`step`] shows the states that a real kubelet shows, one at a time, and lets a test make a container fail. The
//! end-to-end tests compare it with a real kubelet. [`make_ready`] is for previews, in which every pod succeeds at once.

mod instant;
mod stepwise;
#[cfg(test)]
mod tests;

pub use instant::make_ready;
pub use stepwise::{MADE_FROM, SUCCESSOR, replace_containers, restart_listed, step};
