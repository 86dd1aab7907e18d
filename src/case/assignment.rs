//! Who holds a case: a person, a team, or one of a team's members.

use serde_json::Value;

use crate::case::draft::Draft;
use crate::case::{Case, Fault, Refusal, Rights};
use crate::definition::{Action, CaseType, FromStates, LEAST_BUSY, LIMITED_TEAM, Outcome};
use crate::names::Role;

const MAX_ID_BYTES: usize = 255;

/// A change of who holds a case. `None` leaves that part as it is, and `Some(None)` clears it.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Assignment {
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::definition::even_if_null"
    )]
    pub assignee: Option<Option<String>>,
    #[serde(
        skip_serializing_if = "Option::is_none",
        deserialize_with = "crate::definition::even_if_null"
    )]
    pub team: Option<Option<Role>>,
}

impl Assignment {
    pub fn is_to_least_busy(&self) -> bool {
        matches!(&self.assignee, Some(Some(who)) if who == LEAST_BUSY)
    }

    pub fn check(&self, case_type: &CaseType) -> Result<(), Refusal> {
        if self.assignee.is_none() && self.team.is_none() {
            return Err(Refusal::invalid(
                "/assignee",
                "is required, unless there is a `team`",
            ));
        }
        check_person(
            "/assignee",
            self.assignee.as_ref().and_then(Option::as_deref),
        )?;
        match &self.team {
            Some(Some(team)) if !case_type.access.is_team(team) => Err(Refusal::invalid(
                "/team",
                "must be a role in the type's `access.all`",
            )),
            Some(team) if self.is_to_least_busy() => team_to_deal_in(case_type, team).map(drop),
            _ => Ok(()),
        }
    }
}

/// Refuses a team whose least busy member cannot be picked.
pub fn team_to_deal_in<'a>(
    case_type: &CaseType,
    team: &'a Option<Role>,
) -> Result<&'a Role, Refusal> {
    match team {
        None => Err(Refusal::invalid("/team", "is required for `least_busy`")),
        Some(team) if case_type.access.is_limited(team) => {
            Err(Refusal::invalid("/team", LIMITED_TEAM))
        }
        Some(team) => Ok(team),
    }
}

/// The person whom a request names as `assignee`, where `me` and `none` mean what they do in a filter.
pub fn person_named(assignee: Option<&str>, rights: &Rights) -> Option<String> {
    match assignee? {
        "none" => None,
        "me" => Some(rights.id().into()),
        id => Some(id.into()),
    }
}

fn is_person(id: &str) -> bool {
    id.len() <= MAX_ID_BYTES && !id.trim().is_empty() && !id.contains(char::is_control)
}

pub fn check_person(pointer: &str, id: Option<&str>) -> Result<(), Refusal> {
    if id.is_none_or(is_person) {
        return Ok(());
    }
    Err(Refusal::invalid(
        pointer,
        format!(
            "must have 1 to {MAX_ID_BYTES} bytes, and be neither blank nor have control characters"
        ),
    ))
}

/// The person whom the value of a key such as `assign` names, if any.
pub fn person_in(key: &str, value: &Value) -> Result<Option<String>, Fault> {
    match value {
        Value::Null => Ok(None),
        Value::String(id) if is_person(id) => Ok(Some(id.clone())),
        _ => Err(Fault::Impossible(format!(
            "`{key}` gave neither someone's id nor null"
        ))),
    }
}

impl Case {
    /// Refuses a caller who is neither its assignee nor, while it has none, in its team.
    pub fn check_is_for(&self, rights: &Rights) -> Result<(), Refusal> {
        match (&self.assignee, &self.runtime.team) {
            (Some(assignee), _) if assignee != rights.id() => Err(Refusal::AlreadyAssigned("case")),
            (None, Some(team)) if !rights.has_any(std::slice::from_ref(team)) => {
                Err(Refusal::WithTeam(team.clone()))
            }
            _ => Ok(()),
        }
    }

    pub fn is_held_like(&self, assignee: &Option<String>, team: &Option<Role>) -> bool {
        self.assignee == *assignee && self.runtime.team == *team
    }
}

impl Draft<'_> {
    /// Carries out an outcome's `assign`, which says all about who holds the case.
    pub fn assign(&mut self, outcome: &Outcome, value: &Value) -> Result<(), Fault> {
        if !value.is_object() {
            self.case.assignee = person_in("assign", value)?;
            self.case.runtime.team = None;
            return Ok(());
        }
        let team = value["team"]
            .as_str()
            .filter(|team| self.case_type.access.is_team(team));
        let team = Role::from(team.ok_or_else(|| {
            Fault::Impossible("the `team` of `assign` is no role in `access.all`".into())
        })?);
        let state = outcome
            .to
            .as_deref()
            .unwrap_or(self.case.state.as_str())
            .to_owned();
        let assignee = if value["to"] != LEAST_BUSY {
            person_in("to", &value["to"])?
        } else if self.case_type.access.is_limited(&team) {
            return Err(Fault::Impossible(LIMITED_TEAM.into()));
        } else {
            self.least_busy(&team, &state, None)
        };
        self.case.assignee = match assignee {
            Some(id) if self.is_barred_from_all(&team, &state, &id) => {
                self.remark(format!(
                    "`not_by` bars {id} from the case's work, so it waits in the queue of `{team}`"
                ));
                None
            }
            other => other,
        };
        self.case.runtime.team = Some(team);
        Ok(())
    }

    /// For each action of the team that names the state, whether `not_by` bars this person from it.
    fn bars(&self, team: &Role, state: &str, person: &str) -> Vec<bool> {
        let is_work = |action: &&Action| {
            action.roles.contains(team) && FromStates::lists_state(&action.from, state)
        };
        let work = self.case_type.actions.values().filter(is_work);
        work.map(|action| self.case.check_four_eyes(&action.not_by, person).is_err())
            .collect()
    }

    /// Such a person could only keep the case from a colleague.
    pub fn is_barred_from_all(&self, team: &Role, state: &str, person: &str) -> bool {
        let bars = self.bars(team, state, person);
        !bars.is_empty() && !bars.contains(&false)
    }

    /// Passes over the member who is `relieved` of the case, and those whom `not_by` bars from the team's work in `state`.
    pub fn least_busy(
        &mut self,
        team: &Role,
        state: &str,
        relieved: Option<&str>,
    ) -> Option<String> {
        let Some(roster) = self
            .verdicts
            .and_then(|verdicts| verdicts.rosters.get(team))
        else {
            // This trial is not committed. It goes on with a stand-in, so that it fails only where the real one would.
            self.wants_roster = Some(team.clone());
            return Some(LEAST_BUSY.into());
        };
        let member = roster.iter().find(|member| {
            Some(member.as_str()) != relieved && !self.bars(team, state, member).contains(&true)
        });
        self.entry
            .content
            .picked
            .push((team.clone(), member.cloned()));
        if member.is_none() {
            self.remark(format!(
                "no member of `{team}` is known who could take the case, so it waits in their queue"
            ));
        }
        member.cloned()
    }

    pub fn announce_assignee(&mut self) -> Result<(), Fault> {
        let (assignee, team) = (self.case.assignee.clone(), self.case.runtime.team.clone());
        self.remark(match (&assignee, &team) {
            (Some(assignee), Some(team)) => {
                format!("assigned to {assignee}, for the team `{team}`")
            }
            (Some(assignee), None) => format!("assigned to {assignee}"),
            (None, Some(team)) => format!("assigned to the team `{team}`"),
            (None, None) => "assigned to no one".into(),
        });
        let more = [("assignee", assignee.into()), ("team", team.into())];
        self.publish_about_case(self.case_type.fact_type("assigned"), more)
    }
}
