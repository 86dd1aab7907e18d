//! A case's entity tag, which is `"VERSION-DIGEST"`.
//!
//! The version alone cannot say whether a cached view is still right: two callers see one version
//! differently, and time alone can make an action possible. So the digest is of the view itself.

use axum::http::{HeaderName, header};
use serde_json::value::{RawValue, to_raw_value};
use sha2::{Digest, Sha256};

use crate::view::CaseView;

/// A view as JSON, with its tag.
pub struct TaggedView {
    json: Option<Box<RawValue>>,
    tag: String,
}

impl TaggedView {
    pub fn new(view: &CaseView) -> Self {
        let json = to_raw_value(view).ok();
        let digest = Sha256::digest(json.as_deref().map_or("", RawValue::get));
        let tag = format!("\"{}-{}\"", view.version, hex::encode(&digest[..12]));
        Self { json, tag }
    }

    pub fn json(&self) -> Option<&RawValue> {
        self.json.as_deref()
    }

    pub fn header(&self) -> [(HeaderName, String); 1] {
        [(header::ETAG, self.tag.clone())]
    }

    /// For `If-None-Match`. Weak tags count too, since a proxy that compresses weakens them.
    pub fn is_among(&self, tags: &[String]) -> bool {
        tags.iter()
            .any(|tag| *tag == "*" || tag.trim_start_matches("W/") == self.tag)
    }
}

/// The version in a tag of `If-Match`, which may also be the version alone.
pub fn version_in(tag: &str) -> Option<i64> {
    let text = tag.trim_start_matches("W/").trim_matches('"');
    text.split('-').next()?.parse().ok()
}
