//! One module for each command, with its flags and its report.

pub(crate) mod canary;
pub(crate) mod complete;
pub(crate) mod delegate;
pub(crate) mod doctor;
pub(crate) mod edit;
pub(crate) mod history;
pub(crate) mod migrate;
pub(crate) mod plan;
pub(crate) mod remove;
pub(crate) mod request;
pub(crate) mod resize;
pub(crate) mod restart;
pub(crate) mod set;
pub(crate) mod status;
pub(crate) mod why;
