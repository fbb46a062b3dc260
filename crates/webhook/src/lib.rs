//! The admission and conversion server, its certificates and its registration.
//!
//! The rules live with their kinds, which add them to [`Webhooks`]; [`Server::start`] then serves them.

mod api_servers;
mod author;
mod callers;
mod capacity;
mod certificates;
mod configurations;
mod conversion;
mod entry;
mod field_validation;
mod http_api;
mod keeper;
mod kind;
mod metrics;
mod object_check;
mod options;
pub mod pods;
mod probe;
mod registration;
mod registry;
mod review;
mod server;
mod workload;

pub use author::{Access, Author};
pub use configurations::RESTORING_ROLE;
pub use entry::{AdmissionPhase, Entry};
pub use http_api::HttpApi;
pub use kind::Checks;
pub use object_check::check_object;
pub use options::WebhookOptions;
pub use probe::round_trip;
pub use registration::{configuration_url, empty_configurations};
pub use registry::Webhooks;
pub use review::{AdmissionOperation, Request, Verdict};
pub use server::Server;
pub use workload::{TemplateCheck, check_templates, check_templates_in_detail};
