//! Lets a test wait for a condition instead of for a fixed time.

use std::time::{Duration, Instant};

/// The default deadline. It is generous, because it only decides how long a failing test takes.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Polls until `check` succeeds; past the deadline, fails with its last error.
pub async fn until<T>(
    description: &str,
    deadline: Duration,
    mut check: impl AsyncFnMut() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let start = Instant::now();
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if start.elapsed() > deadline => {
                return Err(error.context(format!("waited {deadline:?} for {description}")));
            }
            Err(_) => {}
        }
        let pause = (start.elapsed() / 10).clamp(Duration::from_millis(25), Duration::from_millis(500));
        tokio::time::sleep(pause).await;
    }
}
