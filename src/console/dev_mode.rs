//! What the console has only under `casework dev`: a choice of roles, how each simulated peer behaves, and the caught mail.

use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;

use crate::auth::Secret;
use crate::calendar::Time;

/// How each simulated peer behaves, by its name.
pub type PeerBehaviours = Arc<Mutex<IndexMap<String, PeerBehaviour>>>;

pub struct DevMode {
    pub secret: Secret,
    pub behaviours: PeerBehaviours,
    pub mails: CaughtMails,
}

/// What the simulated mail servers have been sent, newest first.
pub type CaughtMails = Arc<Mutex<Vec<CaughtMail>>>;

#[derive(Clone)]
pub struct CaughtMail {
    pub at: Time,
    pub to: String,
    pub subject: String,
    pub text: String,
    /// Their names.
    pub attachments: Vec<String>,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub enum PeerBehaviour {
    #[default]
    Well,
    Slow,
    Refusing,
    Failing,
    Silent,
}

impl PeerBehaviour {
    pub(super) fn meaning(self) -> &'static str {
        match self {
            Self::Well => "Gates pass, and steps succeed.",
            Self::Slow => "Every answer takes five seconds.",
            Self::Refusing => "Gates say no, and steps fail. Undos still succeed.",
            Self::Failing => {
                "Calls get a 500, and mail a 451. On the broker, steps and undos report an error or a failure."
            }
            Self::Silent => "Calls hang, and messages get no reply.",
        }
    }
}
