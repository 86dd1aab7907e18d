use bytesize::ByteSize;

use crate::case::Refusal;
use crate::store::StoreError;

/// Why an input or a read came to nothing.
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
    #[error("the case or one of its messages would be larger than {0}")]
    TooLarge(ByteSize),
    #[error("this instance cannot read version {1} of the case type `{0}`")]
    UnknownVersion(String, i32),
    #[error(transparent)]
    Store(#[from] StoreError),
}
