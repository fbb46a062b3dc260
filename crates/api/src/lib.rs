//! Refit's custom resources: types, wire names, defaults, validation and conversion. No I/O.

mod amount;
mod condition;
mod findings;
mod gates;
pub mod go;
mod kind;
mod lifecycle;
pub mod names;
mod quantity;
mod selector;
mod strategy;
pub mod template;
mod time;
mod tree;

pub use amount::{Amount, AmountError, IntOrString, Percent};
pub use condition::Condition;
pub use findings::{FieldError, Findings};
pub use gates::{Gate, GateError, GateOverride, Gates, Stage};
pub use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
pub use kind::Kind;
pub use lifecycle::{Hook, Lifecycle};
pub use quantity::{Quantity, QuantityError};
pub use selector::{Requirement, Selector};
pub use strategy::{OrderTerm, PodUpdatePolicy, PreDownload, Priority, ScatterTerm, WeightTerm};
pub use template::{InPlaceDifference, Template};
pub use time::Time;
