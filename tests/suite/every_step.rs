//! Repeats, fails and delays every step of every example. The way to each step is searched under the pure
//! `decide`, and then walked on the real servers, which must agree with it at every move.

use std::collections::{HashSet, VecDeque};

use casework::calendar::Time;
use casework::case::{AttemptStatus, CallOutcome, RuntimeState, TimerKind, Verb};
use casework::definition::{CaseType, InputSchema, Step};
use futures_util::future::join_all;

use crate::support::*;

#[derive(Debug, Clone)]
enum Move {
    Act {
        who: String,
        action: String,
        input: Value,
    },
    /// The step's peer or person answers; or its undo's peer.
    End {
        step: String,
        succeeds: bool,
        is_undo: bool,
    },
    /// The time for the step runs out.
    Delay { step: String },
}

/// The least that fits a schema.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        _ if schema["enum"].is_array() => schema["enum"][0].clone(),
        Some("string") if schema["format"] == "date" => "2027-01-01".into(),
        Some("string") => "applicant".into(),
        Some("integer" | "number") => 1.into(),
        Some("boolean") => true.into(),
        _ => schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(|name| (name, sample(&schema["properties"][name])))
            .collect(),
    }
}

fn input(schema: &Option<InputSchema>) -> Value {
    schema
        .as_ref()
        .map_or(json!({}), |schema| sample(&schema.0.json))
}

fn result() -> Value {
    json!({"score": 1, "reason": "none"})
}

/// The event by which the peer ends a step or its undo. A task, and most posts, have none.
fn reply<'a>(
    case_type: &'a CaseType,
    step: &str,
    is_undo: bool,
    succeeds: bool,
) -> Option<&'a str> {
    let step = &case_type.steps[step];
    let leg = if is_undo { step.undo() } else { step.forward() }?;
    if succeeds {
        leg.done.as_deref()
    } else {
        leg.failed.as_deref()
    }
}

fn run_out(progress: &mut RuntimeState, step: &str, now: Time) {
    let dispatch = progress
        .attempts
        .edit_where(|_| true)
        .rfind(|attempt| attempt.step == step)
        .and_then(|attempt| attempt.dispatch.as_mut());
    let timeout = progress
        .timers
        .iter_mut()
        .find(|timer| timer.kind == TimerKind::Timeout)
        .map(|timer| &mut timer.due);
    *dispatch
        .and_then(|dispatch| dispatch.give_up_at.as_mut())
        .or(timeout)
        .expect("nothing ends the wait for this step") = now;
}

impl Move {
    fn in_model(&self, world: &mut World) -> bool {
        let case_type = world.case_type.clone();
        match self {
            Self::Act { who, action, input } => {
                return world.act_with(who, action, input.clone()).is_ok();
            }
            Self::Delay { step } => {
                let now = world.now;
                run_out(&mut world.case.runtime, step, now);
                world.wait("1ms");
            }
            Self::End {
                step,
                succeeds,
                is_undo,
            } => {
                let attempt = world.attempt(step);
                let cause = if *is_undo {
                    *attempt.undo.unwrap().messages.last().unwrap()
                } else {
                    attempt.message
                };
                match (
                    case_type.steps[step].task(),
                    reply(&case_type, step, *is_undo, *succeeds),
                ) {
                    (Some(task), _) => drop(world.apply(&World::verb(
                        &task.roles[0],
                        Verb::complete(step),
                        input(&task.input),
                    ))),
                    (_, Some(kind)) => drop(world.hear(
                        case_type.steps[step].peer().unwrap(),
                        kind,
                        json!({"causationid": cause, "data": result()}),
                    )),
                    _ if *succeeds => world.end_call(step, CallOutcome::Accepted(result())),
                    _ => world.end_call(
                        step,
                        CallOutcome::Refused {
                            status: 422,
                            body: Value::Null,
                        },
                    ),
                }
            }
        }
        true
    }

    async fn for_real(&self, app: &TestApp, case_type: &CaseType, case: &Case) {
        let caller = |who: &str| app.as_user(who, &[who.split('-').next().unwrap()], None);
        match self {
            Self::Act { who, action, input } => {
                assert!(
                    caller(who)
                        .act_with(case, action, input.clone())
                        .await
                        .status
                        < 300
                )
            }
            Self::Delay { step } => {
                app.make_due(case, |progress, now| run_out(progress, step, now))
                    .await
            }
            Self::End {
                step,
                succeeds,
                is_undo,
            } => {
                let read = sqlx::query_scalar("select progress from cases where id = $1::uuid")
                    .bind(&case.id);
                let sqlx::types::Json::<RuntimeState>(progress) =
                    read.fetch_one(&app.database).await.unwrap();
                let attempt = progress
                    .attempts
                    .iter()
                    .rfind(|attempt| attempt.step == *step)
                    .unwrap();
                let cause = if *is_undo {
                    *attempt.undo.as_ref().unwrap().messages.last().unwrap()
                } else {
                    attempt.message
                };
                match (
                    case_type.steps[step].task(),
                    reply(case_type, step, *is_undo, *succeeds),
                ) {
                    (Some(task), _) => drop(
                        caller(&task.roles[0])
                            .post(&case.below(&format!("tasks/{step}")), input(&task.input))
                            .await,
                    ),
                    (_, Some(kind)) => {
                        let event = json!({"id": uuid::Uuid::new_v4(), "causationid": cause, "data": result()});
                        for _ in ["sent", "repeated"] {
                            app.bus
                                .send(
                                    case_type.steps[step].peer().unwrap(),
                                    kind,
                                    &case.id,
                                    event.clone(),
                                )
                                .await;
                        }
                        app.until_recorded(event["id"].as_str().unwrap(), "duplicate")
                            .await;
                    }
                    _ => app.stub.answer_key(
                        &cause.to_string(),
                        if *succeeds {
                            Reaction::Json(result())
                        } else {
                            Reaction::Status(422)
                        },
                    ),
                }
            }
        }
    }
}

/// The others need a second case or optional data. `child_cases`, `items` and `mail` disturb those.
fn can_be_walked(step: &Step) -> bool {
    let needs_address = step
        .condition
        .as_ref()
        .is_some_and(|condition| condition.source().contains("data.email"));
    step.each.is_none() && step.child_type().is_none() && !needs_address
}

/// The fewest moves after which the step is pending.
fn way_to(opened: &World, step: &str) -> Vec<Move> {
    let (mut open, mut seen) = (
        VecDeque::from([(opened.clone(), Vec::new())]),
        HashSet::new(),
    );
    while let Some((world, moves)) = open.pop_front() {
        let pending: Vec<String> = world
            .case
            .runtime
            .attempts
            .iter()
            .filter(|attempt| {
                attempt.is_pending() && can_be_walked(&world.case_type.steps[&attempt.step])
            })
            .map(|attempt| attempt.step.clone())
            .collect();
        if pending.iter().any(|name| name == step) {
            return moves;
        }
        if !seen.insert((world.case.state.clone(), pending.clone())) {
            continue;
        }
        let actions = world
            .case_type
            .actions
            .iter()
            .map(|(name, action)| Move::Act {
                who: format!("{}-{name}", action.roles[0]),
                action: name.clone(),
                input: input(&action.input),
            });
        for next in actions.chain(pending.into_iter().map(|step| Move::End {
            step,
            succeeds: true,
            is_undo: false,
        })) {
            let mut after = world.clone();
            if next.in_model(&mut after) {
                open.push_back((after, [moves.clone(), vec![next]].concat()));
            }
        }
    }
    panic!("no way leads to the step {step}")
}

async fn walk(app: &TestApp, mut world: World, step: &str, moves: Vec<Move>) {
    let (case_type, role) = (
        world.case_type.clone(),
        world.case_type.create.as_ref().unwrap().roles[0].clone(),
    );
    let case = app
        .as_user(&role, &[&role], None)
        .create(&case_type.name, sample(&case_type.data.schema.json))
        .await
        .case();
    let mut moves = VecDeque::from(moves);
    while let Some(next) = moves.pop_front() {
        next.in_model(&mut world);
        next.for_real(app, &case_type, &case).await;
        app.until_state(&case, world.case.state.as_str()).await;
        for (name, attempt) in world.case.latest_attempts() {
            app.until(
                &case,
                &format!("/steps/{name}/status"),
                json!(attempt.status),
            )
            .await;
        }
        app.until(&case, "/needsAttention", world.case.needs_attention())
            .await;
        let undo = world
            .case
            .runtime
            .attempts
            .iter()
            .find(|attempt| attempt.status == AttemptStatus::Undoing && !attempt.is_queued());
        moves.extend(undo.filter(|_| moves.is_empty()).map(|attempt| Move::End {
            step: attempt.step.clone(),
            succeeds: true,
            is_undo: true,
        }));
    }
    let (status, has_effect) = (
        world.attempt(step).status,
        case_type.steps[step].as_peer_step().is_some() && !case_type.steps[step].is_reaction(),
    );
    let is_accounted_for = matches!(
        status,
        AttemptStatus::Done | AttemptStatus::Failed | AttemptStatus::Undone
    ) || world.case.needs_attention();
    assert!(
        is_accounted_for || (status == AttemptStatus::Abandoned && !has_effect),
        "{step} of {} is {status:?}",
        case_type.name
    );
}

#[tokio::test]
async fn every_step_of_every_example_survives_repeats_failures_and_delays() {
    let app = TestApp::insurance().await;
    app.stub.hold_keyed_calls();
    let mut walks = Vec::new();
    for example in casework::dev::examples()
        .unwrap()
        .1
        .into_iter()
        .filter(|example| !example.case_type.steps.is_empty())
    {
        let mut opened = World::unopened(case_type(&example.file.text).unwrap());
        opened
            .act_with(
                &example.case_type.create.as_ref().unwrap().roles[0],
                "create",
                sample(&example.case_type.data.schema.json),
            )
            .unwrap();
        for (name, step) in example
            .case_type
            .steps
            .iter()
            .filter(|(_, step)| can_be_walked(step))
        {
            let end = |succeeds| Move::End {
                step: name.clone(),
                succeeds,
                is_undo: false,
            };
            let disturbances = [
                Some(vec![end(true), end(true)]),
                step.can_fail().then(|| vec![end(false)]),
                Some(vec![Move::Delay { step: name.clone() }, end(true)]),
            ];
            walks.extend(disturbances.into_iter().flatten().map(|moves| {
                (
                    opened.clone(),
                    name.clone(),
                    [way_to(&opened, name), moves].concat(),
                )
            }));
        }
    }
    assert!(walks.len() >= 25);
    join_all(
        walks
            .into_iter()
            .map(async |(world, step, moves)| walk(&app, world, &step, moves).await),
    )
    .await;
    app.assert_sound().await;
}
