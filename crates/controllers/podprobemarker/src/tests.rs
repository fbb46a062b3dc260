//! The rules of the planners and of admission.

mod admission;
mod fixture;
mod markers;
mod marks;
mod nodes;
