//! The planner's rules, on a cluster in memory.

mod admission;
mod endings;
mod fixture;
mod nodes;
mod takeover;
