//! The `access` section of a case type: which roles see which cases, and which work on them.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::expr::Template;
use crate::names::Role;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Access {
    pub all: Vec<Grant>,
    pub own: Vec<Grant>,
    pub work: Vec<Role>,
    pub assign: Vec<Role>,
    /// The roles of `own` that may write notes, which are always shared.
    pub reply: Vec<Role>,
    /// The roles that may see who has read a case.
    pub audit: Vec<Role>,
}

impl Access {
    pub fn grants(&self) -> impl Iterator<Item = &Grant> {
        self.all.iter().chain(&self.own)
    }

    pub fn is_team(&self, role: &str) -> bool {
        self.all.iter().any(|grant| grant.role == role)
    }

    /// Whether this role of the staff sees only some of the cases.
    pub fn is_limited(&self, team: &str) -> bool {
        let mut grants = self.all.iter().filter(|grant| grant.role == team);
        self.is_team(team) && grants.all(|grant| !grant.is_plain())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audit {
    /// Who opened a case, or had it in a list.
    Reads,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum When {
    /// While the role has an open task on the case, and once the caller has done one.
    Tasked,
}

/// A role, written alone or as `{role, where, when}`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value")]
#[schemars(extend("type" = ["string", "object"], "properties" = {"role": {"type": "string"}, "where": {"type": "object"}, "when": {"enum": ["tasked"]}}))]
pub struct Grant {
    pub role: Role,
    /// By `search` field. All must hold.
    pub conditions: IndexMap<String, Template>,
    pub when: Option<When>,
    /// With `when`, the tasks that are for the role, in any version.
    pub tasks: Vec<String>,
}

impl Grant {
    /// Whether it has neither `where` nor `when`.
    pub fn is_plain(&self) -> bool {
        self.conditions.is_empty() && self.when.is_none()
    }
}

impl TryFrom<Value> for Grant {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            role: Role,
            r#where: Option<IndexMap<String, Template>>,
            when: Option<When>,
        }
        let written = match value {
            Value::String(role) => Written {
                role: role.into(),
                r#where: None,
                when: None,
            },
            other => {
                let written = Written::deserialize(other).map_err(|error| {
                    format!("expected a role, or `{{role, where, when}}`: {error}")
                })?;
                if written.r#where.is_none() && written.when.is_none() {
                    return Err("add `where` or `when`, or write the role alone".into());
                }
                written
            }
        };
        if written.r#where.as_ref().is_some_and(IndexMap::is_empty) {
            return Err("`where` needs a field".into());
        }
        Ok(Self {
            role: written.role,
            conditions: written.r#where.unwrap_or_default(),
            when: written.when,
            tasks: Vec::new(),
        })
    }
}
