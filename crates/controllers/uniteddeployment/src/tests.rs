mod adaptive;
mod allocation;
mod fixture;
mod properties;
mod revisions;
mod workloads;
