//! Drafts of case types, with every kind of step, wait and outcome. Some are not valid.

use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use super::model::is_reaction;
use crate::support::*;

pub fn case_type(random: &mut StdRng) -> Value {
    let open: Vec<String> = (0..random.random_range(2..6))
        .map(|n| format!("s{n}"))
        .collect();
    let steps: Value = (0..random.random_range(1..5))
        .map(|n| (format!("p{n}"), step(&format!("p{n}"), random)))
        .collect();
    let mut draft = Draft {
        random,
        open,
        steps,
    };
    let states: Value = draft
        .open
        .clone()
        .into_iter()
        .map(|name| (name, draft.state()))
        .collect();
    let mut file = json!({
        "type": "generated", "version": 1, "access": {"all": ["officer"]}, "create": {"roles": ["officer"], "to": "s0"},
        "states": states, "steps": draft.steps, "actions": {}, "events": {}, "documents": {"letter": {}},
    });
    file["states"]["closed"] = json!({"final": true});
    // Each state can be reached and left.
    for (n, from) in draft.open.clone().iter().enumerate() {
        let to = draft.open.get(n + 1).map_or("closed", String::as_str);
        if file["states"][from]["await"].is_array() && draft.random.random_bool(0.5) {
            file["states"][from]["done"]["to"] = json!(to);
            continue;
        }
        file["actions"][format!("on{n}")] = json!({"from": [from], "roles": ["officer"], "to": to});
        file["actions"][format!("act{n}")] =
            draft.outcome_with(json!({"from": [from], "roles": ["officer"]}));
        if draft.random.random_bool(0.5) {
            file["events"][format!("fact.f{n}")] =
                draft.outcome_with(json!({"from": [from], "peer": "ledger"}));
        }
    }
    if draft.random.random_bool(0.5) {
        file["actions"]["anyhow"] =
            draft.outcome_with(json!({"from": "any", "roles": ["officer"]}));
    }
    if draft.random.random_bool(0.4) {
        file["states"]["on_hold"] = json!({"suspends": true});
        file["actions"]["hold"] = json!({"from": "any", "roles": ["officer"], "to": "on_hold"});
        file["actions"]["resume"] =
            json!({"from": ["on_hold"], "roles": ["officer"], "to": "previous"});
    }
    if draft.random.random_bool(0.2) {
        file["actions"]["always"] =
            draft.outcome_with(json!({"from": "all", "roles": ["officer"]}));
    }
    file["actions"]["reopen"] = json!({"from": ["closed"], "roles": ["officer"], "to": "s0"});
    if draft.random.random_bool(0.3) {
        file["deadlines"] =
            json!({"term": {"within": "2h", "runs_in": ["s0"], "paused_in": ["s1"], "warn": "1h"}});
        if draft.random.random_bool(0.5) {
            file["deadlines"]["term"]["expired"] = draft.outcome();
        }
    }
    file
}

fn step(name: &str, random: &mut StdRng) -> Value {
    let mut step = single_step(name, random);
    if !is_reaction(&step) && random.random_bool(0.3) {
        // The list depends on the state, so that one run has other items than the last.
        let lists = [
            "${['a', 'b']}",
            "${case.state == 's0' ? ['a', 'b'] : ['b', 'c']}",
            "${case.state == 's1' ? [] : ['a']}",
        ];
        (step["each"], step["key"]) = (json!(lists.choose(random)), json!("${item}"));
        if random.random_bool(0.5) {
            step["failures"] = json!("allowed");
        }
    }
    step
}

fn single_step(name: &str, random: &mut StdRng) -> Value {
    let replies = |leg: &str| json!({"done": format!("{name}.{leg}done"), "failed": format!("{name}.{leg}failed")});
    let (mut step, mut undo) = (replies(""), replies("undo-"));
    match random.random_range(0..9) {
        8 => {
            return json!({"peer": "mail", "mail": {"to": "a@example.org", "subject": "s", "text": "t", "attach": ["letter"]}});
        }
        7 => return json!({"peer": "letters", "post": "/letter", "attach": "letter"}),
        6 if random.random_bool(0.8) => {
            return json!({"case": "generated", "undo": {"action": "cancel"}});
        }
        6 => return json!({"case": "generated"}),
        0 => return json!({"task": {"roles": ["officer"]}}),
        1 => step["peer"] = json!("payments"),
        2 | 3 => {
            (step["peer"], step["request"], undo["request"]) = (
                json!("payments"),
                json!(format!("{name}.kind")),
                json!(format!("{name}.undo")),
            )
        }
        kind => {
            if kind == 4 {
                (step, undo) = (json!({}), json!({}));
            }
            (step["peer"], step["post"], undo["post"]) =
                (json!("regulator"), json!("/do"), json!("/undo"));
        }
    }
    if step["post"].is_null() && random.random_bool(0.5) {
        step["resend"] = json!("1m");
    }
    if random.random_bool(0.3) {
        step["give_up"] = json!("30m");
    }
    if (undo["request"].is_string() || undo["post"].is_string()) && random.random_bool(0.8) {
        step["undo"] = undo;
    }
    step
}

struct Draft<'a> {
    random: &'a mut StdRng,
    open: Vec<String>,
    steps: Value,
}

impl Draft<'_> {
    fn some_steps(&mut self, chance: f64, fits: impl Fn(&Value) -> bool) -> Vec<String> {
        let steps = self.steps.as_object().unwrap().iter();
        steps
            .filter(|(_, step)| fits(step) && self.random.random_bool(chance))
            .map(|(name, _)| name.clone())
            .collect()
    }

    fn outcome(&mut self) -> Value {
        self.outcome_with(json!({}))
    }

    fn outcome_with(&mut self, mut outcome: Value) -> Value {
        outcome["undo"] = json!(self.some_steps(0.3, |step| step["undo"].is_object()));
        let started = self.some_steps(0.1, |step| !is_reaction(step) && step["task"].is_null());
        outcome["start"] = if self.random.random_bool(0.5) {
            json!(started)
        } else {
            started
                .into_iter()
                .map(|step| (step, json!({"with": {"state": "${case.state}"}})))
                .collect()
        };
        if self.random.random_bool(0.1) {
            outcome["tell"] = json!("It is in ${case.state}.");
        }
        match self.random.random_range(0..10) {
            0 => outcome["emit"] = json!({"generated.stayed": {}}),
            1 => outcome["to"] = json!("previous"),
            2 => outcome["to"] = json!("closed"),
            _ => outcome["to"] = json!(self.open.choose(self.random)),
        }
        outcome
    }

    fn state(&mut self) -> Value {
        let awaited = self.some_steps(0.5, |_| true);
        let mut state = match (awaited.is_empty(), self.random.random_bool(0.15)) {
            (true, true) => return json!({"next": self.outcome()}),
            (true, false) => json!({}),
            (false, _) => json!({"await": awaited, "done": self.outcome()}),
        };
        if awaited
            .iter()
            .any(|step| self.steps[step]["task"].is_null())
        {
            state["failed"] = self.outcome();
        }
        if self.random.random_bool(0.6) {
            state["timeout"] = self.outcome_with(json!({"after": "10m"}));
        }
        if self.random.random_bool(0.2) {
            state["remind"] =
                json!({"every": "3m", "times": 2, "emit": {"generated.reminded": {}}});
        }
        state
    }
}
