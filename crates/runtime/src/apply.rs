//! Writes that belong to no plan: those of the node daemon, and of the uninstall hook.

use anyhow::{Result, anyhow};

use crate::{Context, Outcome, Write};

/// The writes rested on a state that is gone. That is normal, and only calls for another attempt.
#[derive(Debug)]
struct Stale;

impl std::fmt::Display for Stale {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the object has changed")
    }
}

/// Whether an error from [`Context::apply`] only means that the caller must look again.
pub fn is_stale(error: &anyhow::Error) -> bool {
    error.is::<Stale>()
}

impl Context {
    /// Like [`Context::write`], with an error for every outcome but success.
    pub async fn apply(&self, writes: &[Write]) -> Result<()> {
        match self.write(writes).await {
            Outcome::Applied => Ok(()),
            Outcome::Stale | Outcome::Abandoned => Err(anyhow!(Stale)),
            Outcome::Failed(error) => Err(anyhow!(error.message)),
        }
    }
}
