//! A peer's answer that is a file.

use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName};
use tokio::time::{Instant, timeout_at};

use super::CallError;
use crate::pool::Claim;

pub struct Download {
    response: reqwest::Response,
    /// That of its call.
    deadline: Instant,
    /// The call is under way for as long as its answer is read.
    pub(super) place_in_bulkhead: Option<Claim>,
}

impl Download {
    pub(super) fn new(response: reqwest::Response, deadline: Instant) -> Self {
        Self {
            response,
            deadline,
            place_in_bulkhead: None,
        }
    }

    pub fn media_type(&self) -> Option<String> {
        let media: mime_guess::Mime = self.header(CONTENT_TYPE)?.parse().ok()?;
        Some(media.essence_str().into())
    }

    pub fn is_packed(&self) -> bool {
        self.header(CONTENT_ENCODING)
            .is_some_and(|encoding| !encoding.eq_ignore_ascii_case("identity"))
    }

    fn header(&self, name: HeaderName) -> Option<&str> {
        self.response.headers().get(name)?.to_str().ok()
    }

    /// At least `bytes`, unless the file ends first. After its end, none.
    pub async fn next_chunk(&mut self, bytes: usize) -> Result<Vec<u8>, CallError> {
        let mut chunk = Vec::new();
        while chunk.len() < bytes {
            let part = timeout_at(self.deadline, self.response.chunk()).await;
            match part.map_err(|_| CallError::sent("it did not answer in time"))?? {
                Some(part) => chunk.extend_from_slice(&part),
                None => break,
            }
        }
        Ok(chunk)
    }
}
