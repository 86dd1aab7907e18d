//! Mistakes that authors make, each planted by itself in an example.

use casework::check::warnings;

use crate::support::cli::edited;
use crate::support::{LICENCE, definition};

const BUILDING: &str = include_str!("../../examples/case-types/building.yaml");
const INSURANCE: &str = include_str!("../../examples/case-types/claim.yaml");

/// The file, what it says, what the author writes instead, and words of the finding.
#[rustfmt::skip]
const MISTAKES: [(&str, &str, &str, &str); 50] = [
    (LICENCE, "required: [applicantId, activity, floorArea]", "required: [applicantId, reason]", "no case can be opened"),
    (LICENCE, "start: {letter: {with: {granted: false}}, send_decision: {}}", "start: [letter, send_decision]", "`with.granted` can be absent"),
    (LICENCE, "    warn: 5 business days", "    since: ${data.activity}", "`format: date`"),
    (LICENCE, "data.floorArea < 1000", "data.floorArea > 100000", "never holds"),
    (LICENCE, "upload: [applicant, officer], verify: [officer]", "upload: [applicant, officer]", "no role may verify"),
    (LICENCE, "deadlines.decision.extensions == 0", "case.state == 'active'", "never starts from `active`"),
    (LICENCE, "      - to: manual_review", "      - {if: steps.eligibility.status == 'failed', to: under_review}\n      - to: manual_review", "the same condition"),
    (LICENCE, "{details: {type: string, maxLength: 10000}}", "{details: {type: string, maxLength: 20000}}", "allows up to 20000"),
    (INSURANCE, "<= data.claimedCents", "<= input.cents", "on both sides"),
    (INSURANCE, "key: ${item.number}", "key: ${data.policy}", "must tell the items apart"),
    (LICENCE, "steps.eligibility.status == 'failed'", "steps.eligibility.status == 'fail'", "no status of a step named `fail`"),
    (LICENCE, "'officer' in actor.roles", "'oficer' in actor.roles", "no role named `oficer`"),
    (LICENCE, "d.kind == 'identity'", "d.kind == 'identiy'", "no kind of document named `identiy`"),
    (LICENCE, "&& d.verified", "&& d.verifed", "`verifed`"),
    (LICENCE, "data.floorArea < 1000", "data.floorArea < '1000'", "this compares"),
    (LICENCE, "data.floorArea < 1000", "case.state == 'under_reveiw'", "no state named `under_reveiw`"),
    (LICENCE, "data.floorArea < 1000", "data.floorArea", "not true or false"),
    (LICENCE, "data.floorArea < 1000", "size(data.floorArea) < 1000", "`size` cannot take"),
    (LICENCE, "5000 + data.floorArea * 100", "5000 + data.activity", "`+` cannot take"),
    (LICENCE, "5000 + data.floorArea * 100", "data.floorArea * 1.21", "can have a fraction"),
    (LICENCE, "set: {details: \"${input.details}\"}", "set: {details: input.details}", "is plain text here"),
    (LICENCE, "set: {reason: No answer from the applicant}", "set: {reason: 404}", "cannot fit its field"),
    (LICENCE, "has(data.reason) ? data.reason : ''", "data.reason", "`data.reason` can be absent"),
    (LICENCE, "  send_question:\n    if: has(data.email)\n", "  send_question:\n", "`data.email` can be absent"),
    (LICENCE, "deadlines.decision.extensions == 0", "deadlines.decision.status == 'runing'", "named `runing`"),
    (LICENCE, "\"${input.days} business days\"", "\"${input.days}\"", "a duration"),
    (LICENCE, "warn: 5 business days", "warn: 10 weeks", "warns as soon as it starts"),
    (LICENCE, "    paused_in: [awaiting_information]\n", "", "through `awaiting_information`"),
    (LICENCE, "every: 5 business days", "every: 25 business days", "before the first reminder"),
    (LICENCE, "    gates: [no_hold]\n", "", "no action has the gate `no_hold`"),
    (LICENCE, "    start: [send_question]\n", "", "no outcome starts it"),
    (LICENCE, "maxLength: 200}", "maxLenght: 200}", "`maxLenght` means nothing"),
    (LICENCE, "minimum: 1, maximum: 30", "minimum: 30, maximum: 1", "no value fits"),
    (LICENCE, "title: Business licence", "title: {en: Business licence, nl: Vergunning}", "no translation into `nl`"),
    (BUILDING, "timestamp(data.receivedOn + 'T00:00:00Z') <=", "data.receivedOn <=", "this compares"),
    (BUILDING, "timestamp(data.receivedOn + 'T00:00:00Z')", "timestamp(data.receivedOn)", "`timestamp` cannot take"),
    (BUILDING, "duration('24h')", "duration('1d')", "`1d` is not"),
    (BUILDING, "deadlines.term.extensions == 0", "data.works != 'demolishion'", "named `demolishion`"),
    (BUILDING, "deadlines.term.extensions == 0", "data.cost > 5", "`data.cost` can be absent"),
    (BUILDING, "set: {appealGrounds: \"${input.grounds}\"}", "set: {decision: appealed}", "cannot fit its field"),
    (BUILDING, "set: {appealGrounds: \"${input.grounds}\"}", "set: {receivedOn: \"${now}\"}", "takes a date"),
    (BUILDING, "decision: {enum: [granted, refused]}", "decision: {enum: [granted, denied]}", "named `denied`"),
    (BUILDING, "since: ${data.receivedOn}", "since: ${data.listed}", "a date or a time"),
    (BUILDING, "default: false,", "default: 'no',", "this default does not fit"),
    (BUILDING, "cost: {type: number, minimum: 0", "cost: {type: number, minLength: 0", "says nothing of the type"),
    (INSURANCE, "${item.cents}", "${item.cent}", "`cent`"),
    (INSURANCE, "each.status == 'done'", "each.status == 'paid'", "named `paid`"),
    (INSURANCE, "each: ${data.invoices}", "each: ${data.policy}", "a list"),
    (INSURANCE, "steps.medical_advice.result.diagnosis", "steps.medical_advice.result.diagnose", "`diagnose`"),
    (INSURANCE, "that: data.injury,", "that: \"data.injury == 'yes'\",", "this compares"),
];

fn findings(text: &str) -> String {
    match definition(text) {
        Ok(definition) => warnings(&definition)
            .iter()
            .map(ToString::to_string)
            .collect(),
        Err(errors) => errors.to_string(),
    }
}

#[test]
fn check_finds_each_planted_mistake() {
    let missed: Vec<_> = MISTAKES
        .iter()
        .map(|(text, old, new, says)| (says, findings(&edited(text, old, new))))
        .filter(|(says, found)| !found.contains(**says))
        .collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn a_warning_is_accepted_only_with_a_reason() {
    for (written, is_accepted) in [
        ("warn: 10 weeks  # accept: on the list from the start", true),
        (
            "# accept: on the list from the start\n    warn: 10 weeks",
            true,
        ),
        ("warn: 10 weeks  # accept:", false),
        (
            "# accept: too far up\n    title: Term\n    warn: 10 weeks",
            false,
        ),
    ] {
        let found = findings(&edited(LICENCE, "warn: 5 business days", written));
        assert_eq!(found.is_empty(), is_accepted, "{written}: {found}");
    }
}

#[test]
fn an_effect_that_is_kept_needs_no_undo() {
    let with = |keys| findings(&edited(LICENCE, "failed: {undo: [payment], to", keys));
    assert!(with("failed: {to").contains("`keep: [payment]`"));
    assert_eq!(with("failed: {keep: [payment], to"), "");
    assert!(with("failed: {keep: [paymnet], to").contains("did you mean `payment`"));
}

#[test]
fn no_message_names_a_type_of_rust() {
    for (old, new) in [
        ("version: 1", "version: \"1\""),
        ("version: 1", "version: 1.5"),
        ("times: 3", "times: -3"),
        ("times: 3", "times: many"),
        ("active: {final: true}", "active: {final: 3}"),
        ("active: {final: true}", "active: [final]"),
        ("search: [applicantId, activity]", "search: {a: 1}"),
    ] {
        let found = findings(&edited(LICENCE, old, new));
        let words: Vec<_> = found.split(|c: char| !c.is_alphanumeric()).collect();
        let speaks_rust = ["i32", "u32", "i64", "u64", "usize", "struct", "Vec", "bool"]
            .iter()
            .any(|name| words.contains(name));
        assert!(!found.is_empty() && !speaks_rust, "{new}: {found}");
    }
}

#[test]
fn a_result_is_not_read_before_its_step_can_have_started() {
    let text = |first: &str| {
        format!(
            "
type: t
version: 1
data: {{type: object}}
access: {{all: [officer]}}
create: {{roles: [officer], to: first}}
states:
  first: {{await: [one], done: [{{if: steps.{first}.result.ok, to: second}}, {{to: closed}}]}}
  second: {{await: [two], done: [{{if: steps.one.result.ok, to: closed}}, {{to: closed}}]}}
  closed: {{final: true}}
steps: {{one: {{task: {{roles: [officer]}}}}, two: {{task: {{roles: [officer]}}}}}}
"
        )
    };
    assert_eq!(findings(&text("one")), "");
    assert!(findings(&text("two")).contains("`two`, which has not started by `first`"));
}
