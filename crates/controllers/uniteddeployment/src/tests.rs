mod adaptive;
mod allocation;
mod fixture;
mod properties;
mod revisions;
mod stages;
mod workloads;
