//! The count of identifies. 1000 in a day make Discord reset the bot's token.

use std::{path::Path, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    blocking::blocking,
    core::time::{self, Millis},
    disk,
    error::{Error, Result},
};

const LONGEST_WAIT: Duration = Duration::from_mins(30);
/// After this long without an attempt, the waits start small again.
const FORGIVEN_AFTER: Duration = Duration::from_hours(2);

/// Kept outside `cache/`, and written before each attempt, so that a crash loop is slowed too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    count: u32,
    last_at: Millis,
    /// Why the last connection ended, for `doctor`. There is none while one stands.
    #[serde(default)]
    pub trouble: Option<String>,
}

impl Attempts {
    /// None if there has been no attempt, or the file is damaged.
    pub async fn load(path: &Path) -> Option<Self> {
        serde_json::from_slice(&tokio::fs::read(path).await.ok()?).ok()
    }

    pub async fn save(&self, path: &Path) -> Result<()> {
        let (path, json) = (
            path.to_owned(),
            serde_json::to_vec(self).map_err(Error::unexpected)?,
        );
        blocking(move || disk::replace_file(&path, &json)).await
    }

    pub fn wait(&self, first_wait: Duration, now: Millis) -> Duration {
        let Some(doublings) = self.count.checked_sub(1) else {
            return Duration::ZERO;
        };
        let gap = first_wait
            .saturating_mul(1 << doublings.min(30))
            .min(LONGEST_WAIT);
        gap.saturating_sub(Duration::from_millis(
            now.saturating_sub(self.last_at).max(0).unsigned_abs(),
        ))
    }

    pub fn and_one_more(self, now: Millis) -> Self {
        let is_forgiven = now.saturating_sub(self.last_at) > time::millis(FORGIVEN_AFTER);
        Self {
            count: if is_forgiven {
                1
            } else {
                self.count.saturating_add(1)
            },
            last_at: now,
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_crash_loop_cannot_use_up_a_days_identifies() {
        for seconds_up in [0, 60, 1800, 7201] {
            let (mut attempts, mut now, mut identifies) = (Attempts::default(), 0, 0);
            while now < 86_400_000 {
                now += time::millis(attempts.wait(Duration::from_secs(5), now));
                (attempts, identifies) = (attempts.and_one_more(now), identifies + 1);
                now += seconds_up * 1000;
            }
            assert!(
                identifies < 60,
                "{identifies} identifies with sessions of {seconds_up} s"
            );
        }
    }
}
