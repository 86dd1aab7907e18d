//! Why an input or a read came to nothing.

use bytesize::ByteSize;

use crate::case::Refusal;
use crate::store::StoreError;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Failure {
    #[error("there is no such {0}")]
    NotFound(&'static str),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("another case has this {0} already")]
    Duplicate(&'static str),
    #[error("this Idempotency-Key was used for another request")]
    KeyReused,
    #[error("the case kept changing meanwhile")]
    Conflict,
    #[error(transparent)]
    TooLarge(Excess),
    #[error("{0} has {1} jobs that have not ended; wait for some, or cancel them")]
    TooManyJobs(&'static str, i64),
    #[error("this instance cannot read version {1} of the case type `{0}`")]
    UnknownVersion(String, i32),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The limit that a change would break.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Excess {
    #[error("the case or one of its messages would be larger than {0} (`limits.case_size`)")]
    Text(ByteSize),
    #[error("the case would have so many values that they take more than {0} of memory")]
    Memory(ByteSize),
    #[error("the case's `search` fields would have more than {0} different values and words")]
    SearchTerms(usize),
    #[error("the messages to its linked and child cases would have more than {0} together")]
    CaseMessages(ByteSize),
}

impl Failure {
    /// Whether the same input would fail again, however often it were tried.
    pub(super) fn is_lasting(&self) -> bool {
        matches!(
            self,
            Self::TooLarge(_) | Self::Store(StoreError::Refused(_))
        )
    }

    /// The database's own words can quote a case's data, and a history's remarks outlive an erasure.
    pub(super) fn for_history(&self) -> String {
        match self {
            Self::Store(StoreError::Refused(_)) => "the database refused to store it".into(),
            other => other.to_string(),
        }
    }
}
