//! How case types belong together: by a link that one of them declares, or by a step that opens a child case.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{CaseType, Text};
use crate::names::Role;

/// The name under which a child case has the link to its parent.
pub const PARENT: &str = "parent";

/// A kind of link from this type's cases to others.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkRule {
    pub title: Option<Text>,
    /// The type of the cases that it leads to.
    #[serde(rename = "type")]
    pub type_name: String,
    /// What those cases call it. The name of this type, if absent.
    pub back: Option<String>,
    #[serde(default)]
    pub required: bool,
    #[serde(default)]
    pub many: bool,
    /// Whether whoever links must be able to see the other case.
    #[serde(default = "yes")]
    pub visible: bool,
    /// Who may change it after the case is opened. The roles of `access.work`, if absent.
    pub roles: Option<Vec<Role>>,
}

fn yes() -> bool {
    true
}

/// A link or a child step, seen from the type that declares it.
#[derive(Debug, Clone, Copy)]
pub struct Relation<'a> {
    pub name: &'a str,
    pub other_type: &'a str,
    /// The name at the other end.
    pub back: &'a str,
    pub opens_child: bool,
}

impl CaseType {
    pub fn back_name<'a>(&'a self, rule: &'a LinkRule) -> &'a str {
        rule.back.as_deref().unwrap_or(&self.name)
    }

    pub fn linkers<'a>(&'a self, rule: &'a LinkRule) -> &'a [Role] {
        rule.roles.as_ref().unwrap_or(&self.access.work)
    }

    pub fn relations(&self) -> impl Iterator<Item = Relation<'_>> {
        let links = self.links.iter().map(|(name, rule)| Relation {
            name,
            other_type: &rule.type_name,
            back: self.back_name(rule),
            opens_child: false,
        });
        let children = self.steps.iter().filter_map(|(name, step)| {
            Some(Relation {
                name,
                other_type: step.child_type()?,
                back: PARENT,
                opens_child: true,
            })
        });
        links.chain(children)
    }

    /// Each name under which this type's cases can have links, with the type at the other end.
    pub fn link_ends<'a>(&'a self, types: &[&'a CaseType]) -> Vec<(&'a str, &'a str)> {
        let mut ends = Vec::from_iter(self.relations().map(|own| (own.name, own.other_type)));
        for other in types {
            let to_this = other
                .relations()
                .filter(|theirs| theirs.other_type == self.name);
            ends.extend(to_this.map(|theirs| (theirs.back, other.name.as_str())));
        }
        ends
    }

    /// Whether its cases hear this fact from those that they have under this link.
    pub fn hears_through(&self, link: &str, fact_type: &str) -> bool {
        self.events
            .get(fact_type)
            .is_some_and(|rule| rule.link.as_deref() == Some(link))
    }
}
