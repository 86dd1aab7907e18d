//! Scenario files: their format, and how they are run. A scenario is a list of moves on one case.

mod coverage;
mod expectation;
mod moves;
mod other_cases;
mod player;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::calendar::Period;
use crate::config::{Config, Finding, Mistake, Mistakes, Severity, YamlFile, suggestion};
use crate::definition::Definition;
pub use coverage::Coverage;
use expectation::Expectation;
use player::Player;

/// A file of scenarios for one case type.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenarios {
    #[serde(rename = "type")]
    type_name: String,
    /// When each scenario begins. Monday 4 January 2027, 09:00, by default.
    start: Option<String>,
    /// Whose settings and calendar apply. The tenant `default` by default.
    tenant: Option<String>,
    /// By id. Anyone else has their id as their one role.
    #[serde(default)]
    actors: IndexMap<String, Character>,
    /// What each gate's peer answers, until a scenario says otherwise.
    #[serde(default)]
    gates: IndexMap<String, GateStub>,
    /// By name.
    scenarios: IndexMap<String, Vec<Move>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a list of roles, or `{roles, claims}`",
    deny_unknown_fields
)]
#[schemars(rename = "Player")]
enum Character {
    Roles(Vec<String>),
    WithClaims {
        roles: Vec<String>,
        claims: Map<String, Value>,
    },
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected the answer's body, an HTTP status, or `unavailable`"
)]
enum GateStub {
    Body(Map<String, Value>),
    List(Vec<Value>),
    Status(u16),
    Unavailable(Unavailable),
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Unavailable {
    Unavailable,
}

/// One thing that happens, what must hold after it, or both.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Move {
    /// Only as the first move: go on from where this earlier scenario ended.
    after: Option<String>,
    /// Who does it.
    #[serde(rename = "as")]
    actor: Option<String>,
    /// `create`, an action, a task, `claim`, `release`, `assign`, `note`, `link` or `unlink`.
    #[serde(rename = "do")]
    action: Option<String>,
    /// The task that is claimed, released or assigned, in place of the case.
    task: Option<String>,
    /// A kind of document.
    upload: Option<String>,
    /// A kind of document, of which the latest is verified.
    verify: Option<String>,
    /// A kind of document, of which the latest is withdrawn.
    withdraw: Option<String>,
    /// The type of a peer's event or reply.
    hear: Option<String>,
    /// The attempt that a reply answers, or the upload of its kind that is verified or withdrawn, counted from 1. The latest by default.
    round: Option<u32>,
    /// The key of the item that a reply, an answer or a task is about.
    item: Option<Value>,
    /// For `create`, `link` and `unlink`: the numbers of cases, by the name of the link.
    #[serde(default)]
    links: IndexMap<String, Vec<String>>,
    /// The name under which another case links itself to this one.
    linked_from: Option<String>,
    /// A step whose `post` or mail is answered, or whose child case closes or is undone.
    answer: Option<String>,
    /// The HTTP status or SMTP code of that answer. 200 by default.
    status: Option<u16>,
    /// The input, or the event's data, or the answer's body.
    with: Option<Value>,
    /// Who is the least busy member of each of these teams from now on.
    #[serde(default)]
    least_busy: IndexMap<String, String>,
    /// The time that passes.
    wait: Option<Period>,
    /// What these gates answer from now on.
    #[serde(default)]
    gates: IndexMap<String, GateStub>,
    #[serde(default)]
    expect: Expectation,
}

pub struct Verdict {
    pub scenario: String,
    pub failure: Option<Mistake>,
}

impl Scenarios {
    /// An error is a mistake in the file as a whole.
    pub fn run(
        file: &YamlFile,
        config: &Config,
        definitions: &[Definition],
        coverage: &mut Coverage,
    ) -> Result<Vec<Verdict>, Mistakes> {
        file.check_numbers()?;
        let written: Self = file.parse()?;
        let placed = |finding| file.place(vec![finding], Severity::Error).swap_remove(0);
        let types = definitions.iter().map(|definition| &definition.case_type);
        let case_type = types
            .clone()
            .find(|case_type| case_type.name == written.type_name)
            .ok_or_else(|| {
                let help = suggestion(&written.type_name, types.map(|case_type| &*case_type.name));
                placed(
                    Finding::new(
                        ["type"],
                        format!("there is no case type named `{}`", written.type_name),
                    )
                    .help(help),
                )
            })?;
        let empty = Player::new(config, definitions, case_type, &written).map_err(placed)?;

        let mut ends = IndexMap::new();
        let mut verdicts = Vec::new();
        for (name, moves) in &written.scenarios {
            let played = play(&empty, &ends, moves, coverage)
                .map_err(|finding| finding.below(["scenarios", name]));
            ends.insert(name.as_str(), played.as_ref().ok().cloned());
            verdicts.push(Verdict {
                scenario: name.clone(),
                failure: played.err().map(placed),
            });
        }
        Ok(verdicts)
    }
}

/// `ends` holds, for each earlier scenario that passed, the player as that scenario left it.
fn play<'a>(
    empty: &Player<'a>,
    ends: &IndexMap<&str, Option<Player<'a>>>,
    moves: &[Move],
    coverage: &mut Coverage,
) -> Result<Player<'a>, Finding> {
    let mut player = empty.clone();
    for (index, next) in moves.iter().enumerate() {
        let at = |finding: Finding| finding.below([index]);
        if let Some(earlier) = &next.after {
            let refused = |message: String| at(Finding::new(["after"], message));
            player = match ends.get(&**earlier) {
                _ if index > 0 => Err(refused("`after` can be only the first move".into())),
                Some(Some(end)) => Ok(end.clone()),
                Some(None) => Err(refused("that scenario has failed".into())),
                None => Err(refused(format!("no scenario above is named `{earlier}`"))
                    .help(suggestion(earlier, ends.keys().copied()))),
            }?;
        }
        let effects = player.play(next).map_err(at)?;
        next.expect.compare(&player, &effects).map_err(at)?;
        coverage.note(effects.outcomes);
    }
    Ok(player)
}

fn require_known<'n>(
    path: &[&str],
    kind: &str,
    name: &str,
    declared: impl Iterator<Item = &'n str>,
) -> Result<(), Finding> {
    Finding::unless_known(path, kind, name, declared).map_or(Ok(()), Err)
}
