//! Updates a running pod without replacing it.
//!
//! [`TemplateChange`] says what differs between two templates, and what that means for one pod. [`begin`] records the
//! work on the pod, and [`proceed`] gives the next step from what the pod says, until the update is done.
//! An image update takes three writes: close the readiness gate, change the images, open the gate. The node daemon
//! makes the last one if it can, with [`open_early`].

mod batch;
mod change;
mod completion;
mod early;
mod edit;
mod refusal;
mod restart;
mod steps;

pub use batch::{note_image_change, unwritten};
pub use change::{TemplateChange, Work};
pub use completion::{Pending, check_image};
pub use early::{Outgoing, open_early, outgoing, unreported};
pub use edit::PodEdit;
pub use refusal::{NODE_TOO_SMALL, has_resize_ahead, is_written, lasting_resize_obstacle, return_to_service};
pub use steps::{Next, UpdateOptions, begin, is_closed_ahead, proceed};
