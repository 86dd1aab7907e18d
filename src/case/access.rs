//! Who may see a case, and which of their roles count on it.

use std::sync::Arc;

use crate::case::{Actor, CASEWORK, Case, SearchTerm, variables};
use crate::definition::{Access, Grant, Protection};
use crate::names::{Role, Tenant};

/// How much of a case a caller sees.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Visibility {
    /// Its state, its deadlines, the data that is not internal, and what they did or were told.
    Own,
    All,
}

/// Which cases of the tenant a grant opens.
#[derive(Debug, Clone, PartialEq)]
pub enum GrantScope {
    Every,
    Created,
    /// Those that have, for each of these lists, one of its terms.
    Where(Vec<Vec<SearchTerm>>),
}

impl GrantScope {
    pub fn covers(&self, caller: &str, case: &Case) -> bool {
        let has = |wanted: &SearchTerm| wanted.is_of(case);
        match self {
            Self::Every => true,
            Self::Created => case.created_by == caller,
            Self::Where(conditions) => conditions.iter().all(|terms| terms.iter().any(has)),
        }
    }
}

/// The cases that each of the caller's grants opens, with the rights that it alone gives on them. Lists go by this.
/// The staff's grants come first, and an operator's right to every case last.
pub fn grant_scopes(access: &Access, actor: &Arc<Actor>) -> Vec<(Rights, GrantScope)> {
    let mut scopes = Vec::new();
    for (visibility, grant) in grants(access) {
        if let Some(index) = actor.roles.iter().position(|role| *role == grant.role)
            && let Some(scope) = scope_of(visibility, grant, actor)
        {
            let role = HeldRole {
                index,
                visibility,
                is_qualification: false,
            };
            scopes.push((Rights::new(access, actor, vec![role]), scope));
        }
    }
    if actor.is_operating {
        scopes.push((Rights::new(access, actor, Vec::new()), GrantScope::Every));
    }
    scopes
}

fn grants(access: &Access) -> impl Iterator<Item = (Visibility, &Grant)> {
    let all = access.all.iter().map(|grant| (Visibility::All, grant));
    all.chain(access.own.iter().map(|grant| (Visibility::Own, grant)))
}

/// A condition that cannot be worked out, as for a token without the claim, opens nothing.
fn scope_of(visibility: Visibility, grant: &Grant, actor: &Actor) -> Option<GrantScope> {
    if grant.is_plain() {
        return Some(match visibility {
            Visibility::All => GrantScope::Every,
            Visibility::Own => GrantScope::Created,
        });
    }
    let mut conditions = Vec::new();
    for (field, template) in &grant.conditions {
        let only_actor =
            |name: &str| (name == "actor").then(|| variables::actor(actor, actor.roles.iter()));
        let wanted = template.render(&only_actor).ok()?;
        conditions.push(SearchTerm::of_value(field, &wanted).collect());
    }
    if grant.when.is_some() {
        let terms = grant.tasks.iter().flat_map(|task| {
            [
                SearchTerm::task(task),
                SearchTerm::task_held(task, &actor.id),
                SearchTerm::task_done(task, &actor.id),
            ]
        });
        conditions.push(terms.collect());
    }
    Some(GrantScope::Where(conditions))
}

/// A caller on one case, with the roles that count there.
///
/// A role counts only where its own grant covers the case. Otherwise a role that sees every case
/// and a role that may withdraw its own would together withdraw anyone's. For the same reason,
/// a rule with two conditions asks for one role that meets both.
#[derive(Debug, Clone)]
pub struct Rights {
    actor: Arc<Actor>,
    visibility: Visibility,
    roles: Vec<HeldRole>,
    /// False in the answer to a command that has taken the case out of the caller's sight.
    may_act: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HeldRole {
    /// Its place among the actor's roles.
    index: usize,
    /// How much this role alone sees.
    visibility: Visibility,
    /// It has no grant of its own, and only adds to a role of the staff, as `senior` does.
    is_qualification: bool,
}

impl Rights {
    /// Nothing if the caller may not see the case.
    pub fn on(access: &Access, actor: &Arc<Actor>, case: &Case) -> Option<Self> {
        if case.tenant != actor.tenant {
            return None;
        }
        Self::granted(access, actor, |scope| scope.covers(&actor.id, case))
    }

    /// The most that the caller could have on some case of the type.
    pub fn at_best(access: &Access, actor: &Arc<Actor>) -> Option<Self> {
        Self::granted(access, actor, |_| true)
    }

    /// The least that the caller has on every case of the type. Nothing unless they see every case.
    pub fn at_least(access: &Access, actor: &Arc<Actor>) -> Option<Self> {
        Self::granted(access, actor, |scope| scope == GrantScope::Every)
    }

    /// What a parent case has on its child, for an action with these roles.
    pub fn of_parent(tenant: &Tenant, roles: &[Role]) -> Self {
        let actor = Actor {
            id: CASEWORK.into(),
            tenant: tenant.clone(),
            roles: roles.into(),
            claims: serde_json::json!({}),
            is_operating: false,
            languages: Vec::new(),
        };
        let held = (0..roles.len()).map(|index| HeldRole {
            index,
            visibility: Visibility::All,
            is_qualification: false,
        });
        Self {
            actor: Arc::new(actor),
            visibility: Visibility::All,
            roles: held.collect(),
            may_act: true,
        }
    }

    fn granted(
        access: &Access,
        actor: &Arc<Actor>,
        covers: impl Fn(GrantScope) -> bool,
    ) -> Option<Self> {
        let mut roles = Vec::new();
        for (index, role) in actor.roles.iter().enumerate() {
            let covering = grants(access).find(|(visibility, grant)| {
                grant.role == *role && scope_of(*visibility, grant, actor).is_some_and(&covers)
            });
            if let Some((visibility, _)) = covering {
                roles.push(HeldRole {
                    index,
                    visibility,
                    is_qualification: false,
                });
            }
        }
        (actor.is_operating || !roles.is_empty()).then(|| Self::new(access, actor, roles))
    }

    fn new(access: &Access, actor: &Arc<Actor>, mut roles: Vec<HeldRole>) -> Self {
        let is_staff = roles.iter().any(|role| role.visibility == Visibility::All);
        if is_staff {
            for (index, role) in actor.roles.iter().enumerate() {
                if access.grants().all(|grant| grant.role != *role) {
                    roles.push(HeldRole {
                        index,
                        visibility: Visibility::All,
                        is_qualification: true,
                    });
                }
            }
            roles.sort_unstable();
        }
        Self {
            actor: actor.clone(),
            visibility: if is_staff || actor.is_operating {
                Visibility::All
            } else {
                Visibility::Own
            },
            roles,
            may_act: true,
        }
    }

    /// What is left of these rights where the `other` ones of the same caller are the limit.
    /// Nothing if they are within that limit already.
    pub fn narrowed_to(&self, other: &Self) -> Option<Self> {
        let mut roles = Vec::new();
        for role in &self.roles {
            if let Some(limit) = other.roles.iter().find(|each| each.index == role.index) {
                roles.push(HeldRole {
                    visibility: role.visibility.min(limit.visibility),
                    ..*role
                });
            }
        }
        (roles != self.roles).then(|| Self {
            visibility: self.visibility.min(other.visibility),
            roles,
            ..self.clone()
        })
    }

    /// The rights that the caller has through the `wanted` roles alone. Nothing if none of them counts.
    pub fn acting_as(&self, wanted: &[Role]) -> Option<Self> {
        let visibility = self.visibility_as(wanted)?;
        let mut roles = self.roles.clone();
        roles.retain(|held| {
            let is_wanted = self
                .actor
                .roles
                .get(held.index)
                .is_some_and(|role| wanted.contains(role));
            is_wanted || (held.is_qualification && visibility == Visibility::All)
        });
        Some(Self {
            actor: self.actor.clone(),
            visibility,
            roles,
            may_act: true,
        })
    }

    /// The same view of the case, with no right to do anything.
    pub fn read_only(self) -> Self {
        Self {
            may_act: false,
            ..self
        }
    }

    pub fn actor(&self) -> &Arc<Actor> {
        &self.actor
    }

    pub fn id(&self) -> &str {
        &self.actor.id
    }

    pub fn visibility(&self) -> Visibility {
        self.visibility
    }

    /// The roles by which the caller reads the case, each with how much it alone sees.
    pub fn reading_roles(&self) -> impl Iterator<Item = (&Role, Visibility)> {
        self.roles
            .iter()
            .filter_map(|held| Some((self.actor.roles.get(held.index)?, held.visibility)))
    }

    /// The roles by which the caller may act on the case.
    pub fn roles(&self) -> impl Iterator<Item = (&Role, Visibility)> {
        self.reading_roles().filter(|_| self.may_act)
    }

    pub fn has_any(&self, wanted: &[Role]) -> bool {
        self.visibility_as(wanted).is_some()
    }

    /// The most that the caller sees through one of these roles. Nothing if none of them counts.
    pub fn visibility_as(&self, wanted: &[Role]) -> Option<Visibility> {
        let held = self.roles().filter(|(role, _)| wanted.contains(role));
        held.map(|(_, visibility)| visibility).max()
    }

    /// Whether a role in `all` covers the case. An operator has the staff's view without that, but not their data.
    pub fn is_staff(&self) -> bool {
        self.roles
            .iter()
            .any(|role| role.visibility == Visibility::All)
    }

    /// Whether the caller sees the case only as its operator.
    pub fn is_operator_alone(&self) -> bool {
        self.roles.is_empty()
    }

    /// Whether one role passes both `x-internal` and `x-read`.
    pub fn may_read(&self, protection: &Protection) -> bool {
        self.reading_roles().any(|(role, visibility)| {
            (!protection.is_internal || visibility == Visibility::All) && protection.admits(role)
        })
    }

    /// Whether the caller passes `x-read`, which is all that counts in an input.
    pub fn passes_restriction(&self, protection: &Protection) -> bool {
        protection.readers.is_none()
            || self
                .reading_roles()
                .any(|(role, _)| protection.admits(role))
    }
}
