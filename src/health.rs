//! What works right now. Background tasks report here, and the health routes and admission read it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::SetOnce;

/// Something that a background task watches over.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::IntoStaticStr, strum::EnumIter,
)]
#[strum(serialize_all = "snake_case")]
pub enum Part {
    Database,
    Publishing,
    Consuming,
    Timers,
}

#[derive(Default)]
pub struct Health {
    /// The fault of each part that has reported, if it has one.
    faults: Mutex<BTreeMap<Part, Option<String>>>,
    /// What keeps a part that works from doing all its work.
    impairments: Mutex<BTreeMap<Part, String>>,
    /// What is wrong with each webhook that is behind.
    webhooks: Mutex<BTreeMap<String, Option<String>>>,
    up_since: Mutex<BTreeMap<Part, Instant>>,
    last_behind: Mutex<Option<Instant>>,
    last_shed: Mutex<Option<Instant>>,
    started: SetOnce<()>,
    draining: AtomicBool,
}

impl Health {
    pub fn up(&self, part: Part) {
        if self.faults.lock().insert(part, None) != Some(None) {
            self.up_since.lock().insert(part, Instant::now());
            tracing::info!(?part, "up");
        }
    }

    pub fn down(&self, part: Part, reason: impl ToString) {
        let reason = reason.to_string();
        let before = self.faults.lock().insert(part, Some(reason.clone()));
        if before.flatten().as_ref() != Some(&reason) {
            tracing::warn!(?part, reason, "down");
        }
    }

    pub fn fault(&self, part: Part) -> Option<String> {
        self.faults
            .lock()
            .get(&part)
            .cloned()
            .unwrap_or_else(|| Some("starting".into()))
    }

    /// How long a part has been up, or nothing while it is down.
    pub fn up_for(&self, part: Part) -> Option<Duration> {
        if self.fault(part).is_some() {
            return None;
        }
        self.up_since.lock().get(&part).map(Instant::elapsed)
    }

    /// The relay or the consumer has more waiting than it takes at once.
    pub fn note_behind(&self) {
        *self.last_behind.lock() = Some(Instant::now());
    }

    pub fn is_behind(&self) -> bool {
        self.last_behind
            .lock()
            .is_some_and(|at| at.elapsed() < Duration::from_millis(100))
    }

    pub fn impair(&self, part: Part, reason: Option<String>) {
        let mut impairments = self.impairments.lock();
        let Some(reason) = reason else {
            impairments.remove(&part);
            return;
        };
        if !impairments.contains_key(&part) {
            tracing::warn!(?part, reason, "degraded");
        }
        impairments.insert(part, reason);
    }

    pub fn impairment(&self, part: Part) -> Option<String> {
        self.impairments.lock().get(&part).cloned()
    }

    pub fn note_webhook(&self, name: &str, trouble: Option<String>) {
        let before = self.webhooks.lock().insert(name.into(), trouble.clone());
        if let (None, Some(reason)) = (before.flatten(), trouble) {
            tracing::warn!(webhook = name, reason, "degraded");
        }
    }

    pub fn webhook_trouble(&self, name: &str) -> Option<String> {
        self.webhooks.lock().get(name).cloned().flatten()
    }

    pub fn note_shed(&self) {
        *self.last_shed.lock() = Some(Instant::now());
    }

    pub fn shedding(&self) -> Option<String> {
        let last_shed = (*self.last_shed.lock())?;
        if last_shed.elapsed() < Duration::from_secs(5) {
            Some("it is shedding load".into())
        } else {
            None
        }
    }

    pub fn finish_starting(&self) {
        self.up(Part::Database);
        let _ = self.started.set(());
    }

    /// A request that comes just before the end of start-up waits for it.
    pub async fn started_within(&self, patience: Duration) -> bool {
        self.started.initialized()
            || tokio::time::timeout(patience, self.started.wait())
                .await
                .is_ok()
    }

    pub fn start_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    /// Why this instance should get no requests. The broker and the peers are no reason: every instance shares them.
    pub fn unreadiness(&self) -> Option<String> {
        if self.draining.load(Relaxed) {
            Some("shutting down".into())
        } else {
            self.fault(Part::Database)
        }
    }
}
