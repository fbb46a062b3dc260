//! The work queue, executor, events, metrics and feature gates that all controllers share.
