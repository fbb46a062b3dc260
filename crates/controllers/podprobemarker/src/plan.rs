//! The planners for nodes and for markers.

pub(crate) mod assign;
pub(crate) mod marker;
mod marks;
pub(crate) mod node;
