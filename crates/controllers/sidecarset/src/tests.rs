mod admission;
mod fixture;
mod hot;
mod inject;
mod properties;
mod revisions;
mod rollout;
mod status;
