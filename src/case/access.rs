use super::{Actor, Case};
use crate::definition::{Access, Role};

/// How much of a case a caller sees.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Sight {
    All,
    /// Without internal data, step results, gate answers and staff names.
    Own,
}

impl Sight {
    /// The most that this caller can see of any case of a type.
    pub fn at_best(access: &Access, actor: &Actor) -> Option<Self> {
        let holds_one = |roles: &[Role]| roles.iter().any(|role| actor.has_role(&role.0));
        if holds_one(&access.all) { Some(Self::All) } else { holds_one(&access.own).then_some(Self::Own) }
    }
}

/// `access` is that of the type's newest version, whichever version the case has.
pub fn sight(access: &Access, actor: &Actor, case: &Case) -> Option<Sight> {
    Sight::at_best(access, actor)
        .filter(|sight| case.tenant == actor.tenant && (*sight == Sight::All || case.created_by == actor.id))
}
