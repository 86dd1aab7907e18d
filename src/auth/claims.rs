//! From a verified token's claims to the caller.

use serde_json::Value;

use crate::case::{Actor, DEFAULT_TENANT};
use crate::config::Auth;
use crate::expr::json;
use crate::names::{Role, Tenant};
use crate::store::SeenPerson;

const MAX_ID_BYTES: usize = 255;

pub fn actor(claims: Value, settings: &Auth) -> Result<Actor, String> {
    json::check(&claims).map_err(|error| format!("the token is unusable: {error}"))?;
    let id = |path: &str| {
        let id = find(&claims, path).and_then(Value::as_str);
        let id = id.filter(|id| is_short_text(id));
        id.map(str::to_owned).ok_or_else(|| {
            format!("the token needs `{path}`, as text of 1 to {MAX_ID_BYTES} bytes")
        })
    };
    let roles = match find(&claims, &settings.roles) {
        None => Vec::new(),
        Some(Value::String(role)) => vec![Role::from(role.as_str())],
        Some(list) => serde::Deserialize::deserialize(list)
            .map_err(|_| "the token's roles must be a list of names")?,
    };
    let has_tenant = settings.tenant.is_some() || find(&claims, settings.tenant_claim()).is_some();
    let tenant = if has_tenant {
        id(settings.tenant_claim())?
    } else {
        DEFAULT_TENANT.into()
    };
    Ok(Actor {
        id: id(&settings.id)?,
        tenant: Tenant::from(tenant),
        roles,
        claims,
        is_operating: false,
        languages: Vec::new(),
    })
}

/// A name or an address that could not be shown is left out, since the token is good without it.
pub fn person(actor: &Actor, settings: &Auth) -> SeenPerson {
    let text = |path: &str| {
        let text = find(&actor.claims, path)?.as_str()?.trim();
        is_short_text(text).then(|| text.to_owned())
    };
    SeenPerson {
        tenant: actor.tenant.clone(),
        id: actor.id.clone(),
        name: text(&settings.name),
        email: text(&settings.email),
        roles: actor.roles.clone(),
    }
}

fn is_short_text(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

/// A dot goes into an object, as in Keycloak's `realm_access.roles`, or is part of a name, as in Auth0's URLs.
fn find<'a>(claims: &'a Value, path: &str) -> Option<&'a Value> {
    if let Some(claim) = claims.get(path) {
        return Some(claim).filter(|claim| !claim.is_null());
    }
    path.match_indices('.')
        .find_map(|(dot, _)| find(claims.get(path.get(..dot)?)?, path.get(dot + 1..)?))
}
