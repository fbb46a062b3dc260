//! What all workloads share: revisions, ownership, update order, hooks and conditions.
