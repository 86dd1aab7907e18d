//! Seeded histories of one case under the pure `decide`, among peers that drop, repeat, reorder, delay and refuse.
//! `SEED=N scripts/test simulation` plays one again, and prints it.

mod family;
mod generator;
mod history;
mod model;
mod peers;
mod stand_ins;

use std::collections::BTreeSet;

use casework::config::YamlFile;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::*;
use history::{History, Play};

const HISTORIES_OF_AN_EXAMPLE: u64 = 300;
const GENERATED_TYPES: u64 = 200;
const HISTORIES_OF_A_GENERATED_TYPE: u64 = 10;

/// Unless `SEED` names one.
fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("SEED").map_or(0..count, |seed| {
        seed.parse().map(|seed: u64| seed..seed + 1).unwrap()
    })
}

/// Gives what came up in it, so that a simulation that has gone tame fails too.
fn run(play: &Play, seed: u64) -> BTreeSet<String> {
    let mut history = History::new(play, seed);
    let result = history.run().and_then(|()| history.backtest());
    if result.is_err() || std::env::var("SEED").is_ok() {
        println!("{}\n{}", play.source, history.log.join("\n"));
    }
    result.unwrap_or_else(|fault| panic!("SEED={seed}: {fault}"));
    history.seen
}

fn assert_seen(seen: &BTreeSet<String>, wanted: &[&str]) {
    let missing: Vec<_> = wanted
        .iter()
        .filter(|wanted| !seen.contains(**wanted))
        .collect();
    assert!(
        missing.is_empty() || std::env::var("SEED").is_ok(),
        "no history had {missing:?}"
    );
}

#[test]
fn every_example_keeps_the_guarantees() {
    let mut all = BTreeSet::new();
    for example in casework::dev::examples().unwrap().1 {
        let scenarios = std::fs::read_to_string(format!(
            "{ROOT}/examples/scenarios/{}.yaml",
            example.case_type.name
        ));
        let play = Play::new(
            &example.file.text,
            example.case_type.clone(),
            &YamlFile::new("", &scenarios.unwrap()).parse().unwrap(),
        );
        let seen = seeds(HISTORIES_OF_AN_EXAMPLE)
            .flat_map(|seed| run(&play, seed))
            .collect();
        assert_seen(
            &seen,
            &example
                .case_type
                .states
                .keys()
                .map(|state| state.as_str())
                .collect::<Vec<_>>(),
        );
        all.extend(seen);
    }
    assert_seen(
        &all,
        &["Late", "Held", "Undone", "Stuck", "Abandoned", "same"],
    );
}

#[test]
fn generated_case_types_keep_the_guarantees() {
    let (mut seen, mut play) = (BTreeSet::new(), None);
    for seed in seeds(GENERATED_TYPES * HISTORIES_OF_A_GENERATED_TYPE) {
        play.take_if(|_| seed % HISTORIES_OF_A_GENERATED_TYPE == 0);
        let play = play.get_or_insert_with(|| {
            let mut random = StdRng::seed_from_u64(seed / HISTORIES_OF_A_GENERATED_TYPE);
            let drafts = std::iter::repeat_with(|| generator::case_type(&mut random).to_string());
            let mut valid = drafts
                .take(1000)
                .filter_map(|text| Some((case_type(&text).ok()?, text)));
            let (case_type, text) = valid.next().expect("no draft is valid");
            Play::new(&text, case_type, &json!({}))
        });
        seen.extend(run(play, seed));
    }
    assert_seen(
        &seen,
        &[
            "Late",
            "Held",
            "Undone",
            "Stuck",
            "Abandoned",
            "Failed",
            "closed",
            "on_hold",
            "same",
        ],
    );
}
