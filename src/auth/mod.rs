//! Bearer tokens.

use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde_json::{Value, json};

use crate::case::{Actor, DEFAULT_TENANT};
use crate::expr::json;

const MIN_SECRET_BYTES: usize = 32;
const MAX_ID_BYTES: usize = 255;
/// Issuer and audience of the tokens that are signed with the shared secret.
const SELF: &str = "casework";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unauthenticated(pub String);

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new(secret: String) -> anyhow::Result<Self> {
        anyhow::ensure!(
            secret.len() >= MIN_SECRET_BYTES,
            "CASEWORK_JWT_SECRET must have {MIN_SECRET_BYTES} bytes or more; `openssl rand -hex 32` makes one"
        );
        Ok(Self(secret))
    }

    pub fn sign(
        &self,
        subject: &str,
        roles: &[impl AsRef<str>],
        tenant: Option<&str>,
        lifetime: Duration,
    ) -> anyhow::Result<String> {
        let roles: Vec<&str> = roles.iter().map(AsRef::as_ref).collect();
        let expiry = jsonwebtoken::get_current_timestamp() + lifetime.as_secs();
        let mut claims = json!({"iss": SELF, "aud": SELF, "sub": subject, "roles": roles, "exp": expiry});
        if let Some(tenant) = tenant {
            claims["tenant"] = tenant.into();
        }
        Ok(jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(self.0.as_bytes())?)?)
    }
}

pub struct Authenticator {
    key: DecodingKey,
    validation: Validation,
}

impl Authenticator {
    pub fn new(secret: &Secret) -> anyhow::Result<Self> {
        let mut validation = Validation::new(Algorithm::HS256);
        validation.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
        validation.set_issuer(&[SELF]);
        validation.set_audience(&[SELF]);
        validation.validate_nbf = true;
        validation.leeway = 5;
        Ok(Self { key: DecodingKey::from_secret(secret.0.as_bytes())?, validation })
    }

    pub fn actor(&self, token: &str) -> Result<Actor, Unauthenticated> {
        let claims: Value = jsonwebtoken::decode(token, &self.key, &self.validation).map_err(explain)?.claims;
        json::check(&claims).map_err(|error| Unauthenticated(format!("the token is unusable: {error}")))?;
        let id = |name: &str| {
            let id = claims[name]
                .as_str()
                .filter(|id| (1..=MAX_ID_BYTES).contains(&id.len()) && !id.contains(char::is_control));
            id.map(str::to_owned).ok_or_else(|| {
                Unauthenticated(format!("the token's `{name}` must be text of 1 to {MAX_ID_BYTES} bytes"))
            })
        };
        let roles = match &claims["roles"] {
            Value::Null => Vec::new(),
            Value::String(role) => vec![role.clone()],
            list => serde_json::from_value(list.clone())
                .map_err(|_| Unauthenticated("the token's roles must be a list of names".into()))?,
        };
        let tenant = if claims["tenant"].is_null() { DEFAULT_TENANT.into() } else { id("tenant")? };
        Ok(Actor { id: id("sub")?, tenant, roles, claims })
    }
}

fn explain(error: jsonwebtoken::errors::Error) -> Unauthenticated {
    Unauthenticated(match error.kind() {
        ErrorKind::ExpiredSignature => "the token has expired".into(),
        ErrorKind::ImmatureSignature => "the token is not valid yet".into(),
        ErrorKind::InvalidIssuer => "the token is from another issuer".into(),
        ErrorKind::InvalidAudience => "the token is for another audience".into(),
        ErrorKind::MissingRequiredClaim(claim) => format!("the token lacks `{claim}`"),
        ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm => {
            "the token's signature is not one that casework trusts".into()
        }
        _ => "the token is not a valid JWT".into(),
    })
}
