//! Finds out who is calling: it verifies bearer tokens, from an OIDC issuer or signed with the shared
//! secret, remembers who has been seen, and keeps the console's sessions.

mod audience;
mod claims;
mod discovery;
mod oidc;
mod people;
mod secret;
mod sessions;

use std::sync::Arc;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use quick_cache::sync::Cache;

pub use oidc::Issuer;
pub use people::People;
pub use secret::Secret;
pub use sessions::{SessionSecret, Sessions, Tokens, random_text};

use crate::case::Actor;
use crate::config::Auth;

/// How far the issuer's clock may differ from ours.
const LEEWAY_SECONDS: u64 = 5;
const REMEMBERED_TOKENS: usize = 2048;

#[derive(Debug, thiserror::Error)]
pub enum AuthError {
    #[error("{0}")]
    Invalid(String),
    /// The token may be good.
    #[error("the issuer's keys cannot be had: {0}")]
    KeysUnavailable(String),
}

/// Marks the token that one of casework's own commands signs for itself. That is no person, and must get no work.
pub const COMMAND_CLAIM: &str = "casework_command";

pub struct Authenticator {
    settings: Auth,
    secret: Option<secret::Verifier>,
    issuer: Option<Issuer>,
    /// Checking a signature costs more than all the rest of a request, so the result is kept by token.
    verified: Cache<String, Verified>,
    people: Option<Arc<People>>,
}

#[derive(Clone)]
struct Verified {
    actor: Arc<Actor>,
    /// The result only holds until the issuer's keys are fetched again, since one may have been withdrawn.
    key_generation: Option<u64>,
}

impl Authenticator {
    pub fn new(settings: &Auth, secret: Option<&Secret>) -> anyhow::Result<Self> {
        anyhow::ensure!(
            secret.is_some() || settings.issuer.is_some(),
            "no token could be checked: set CASEWORK_JWT_SECRET, or `auth.issuer` in the configuration"
        );
        Ok(Self {
            settings: settings.clone(),
            secret: secret.map(Secret::verifier).transpose()?,
            issuer: Issuer::new(settings)?,
            verified: Cache::new(REMEMBERED_TOKENS),
            people: None,
        })
    }

    /// Notes the holder of each token that it verifies.
    pub fn noting(self, people: Arc<People>) -> Self {
        Self {
            people: Some(people),
            ..self
        }
    }

    pub async fn actor(&self, token: &str) -> Result<Arc<Actor>, AuthError> {
        let key_generation = self.issuer.as_ref().map(Issuer::generation);
        if let Some(known) = self.verified.get(token)
            && known.key_generation == key_generation
            && known.actor.claims["exp"].as_u64() > Some(jsonwebtoken::get_current_timestamp())
        {
            return Ok(known.actor);
        }
        let actor = Arc::new(Box::pin(self.verify(token)).await?);
        if let Some(people) = &self.people
            && actor.claims[COMMAND_CLAIM] != true
        {
            people.note(claims::person(&actor, &self.settings));
        }
        self.verified.insert(
            token.into(),
            Verified {
                actor: actor.clone(),
                key_generation,
            },
        );
        Ok(actor)
    }

    async fn verify(&self, token: &str) -> Result<Actor, AuthError> {
        let is_hs256 = jsonwebtoken::decode_header(token)?.alg == Algorithm::HS256;
        let claims = if let Some(secret) = &self.secret
            && (is_hs256 || self.issuer.is_none())
        {
            let claims = secret.claims(token)?;
            audience::check(&claims, Some(secret::SELF), &[])?;
            claims
        } else if let Some(issuer) = &self.issuer {
            let claims = issuer.claims(token).await?;
            audience::check(
                &claims,
                self.settings.audience.as_deref(),
                &self.settings.clients,
            )?;
            claims
        } else {
            return Err(AuthError::Invalid("no issuer is trusted".into()));
        };
        claims::actor(claims, &self.settings).map_err(AuthError::Invalid)
    }

    pub fn issuer(&self) -> Option<&Issuer> {
        self.issuer.as_ref()
    }

    /// Never ends. Without it, a key that the issuer has withdrawn would be trusted for good.
    pub async fn keep_keys_fresh(&self) {
        match &self.issuer {
            Some(issuer) => issuer.keep_keys_fresh().await,
            None => std::future::pending().await,
        }
    }
}

/// The checks for every token. Its audience is left to the caller.
fn validation(algorithm: Algorithm, issuer: &str) -> Validation {
    let mut validation = Validation::new(algorithm);
    validation.set_required_spec_claims(&["exp", "iss", "sub"]);
    validation.set_issuer(&[issuer]);
    validation.validate_aud = false;
    validation.validate_nbf = true;
    validation.leeway = LEEWAY_SECONDS;
    validation
}

impl From<jsonwebtoken::errors::Error> for AuthError {
    fn from(error: jsonwebtoken::errors::Error) -> Self {
        Self::Invalid(match error.kind() {
            ErrorKind::ExpiredSignature => "the token has expired".into(),
            ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
            ErrorKind::InvalidIssuer => "the token is from another issuer".into(),

            ErrorKind::MissingRequiredClaim(claim) => format!("the token lacks `{claim}`"),
            ErrorKind::InvalidAlgorithm => "the token's algorithm is not allowed".into(),
            ErrorKind::InvalidSignature => {
                "the token's signature is not one that casework trusts".into()
            }
            _ => "the token is not a valid, signed JWT".into(),
        })
    }
}
