//! A caller's commands: opening a case, and acting on one.

use std::sync::Arc;

use super::gates::Gates;
use super::opening::Opening;
use super::turns::Turn;
use super::{Decided, Engine, Failure, IdempotencyKey, Locator, MAX_ROUNDS};
use crate::case::{Actor, Case, Command, Decision, Input, Refusal, decide, precheck};
use crate::definition::CaseType;
use crate::store::{Committed, Write};
use crate::view::Visible;

pub struct Done {
    pub case: Visible,
    /// It was carried out earlier, under the same key.
    pub replayed: bool,
    pub degraded: Vec<String>,
}

impl Engine {
    pub async fn create(
        &self,
        type_name: &str,
        reference: Option<&str>,
        command: &Command,
        key: Option<IdempotencyKey>,
    ) -> Result<Done, Failure> {
        let attempt = async {
            let case_type = self.catalog.current(type_name).ok_or(Failure::NotFound("case type"))?;
            precheck(&case_type, command, true)?;
            let actor = &command.actor;
            let mut opening = Opening::new(self, &case_type, &actor.tenant, &actor.id, reference).await?;
            let mut gates = Gates::default();
            let result = self.open(&case_type, &mut opening, &mut gates, command, key).await;
            if !gates.were_asked && !matches!(result, Ok(Done { replayed: false, .. }) | Err(Failure::Store(_))) {
                opening.abandon();
            }
            result
        };
        self.unless_replayed(attempt.await, command, key).await
    }

    pub async fn act(
        &self,
        locator: &Locator,
        command: &Command,
        key: Option<IdempotencyKey>,
    ) -> Result<Done, Failure> {
        let actor = &command.actor;
        let id = self.locate(actor, locator).await?;
        let input = Input::Command(command.clone());
        let mut gates = Gates::default();
        for _ in 0..MAX_ROUNDS {
            let decided =
                self.decide_on(id, &input, &gates.verdicts, |case| self.may_see(actor, &locator.type_name, case));
            let Decided { turn, case, case_type, decision } = decided.await?.ok_or(Failure::NotFound("case"))?;
            match decision {
                Decision::Commit(mut change) => {
                    let visible = self.visible_as(case.clone(), case_type, actor)?;
                    let degraded = std::mem::take(&mut change.degraded);
                    let write = self.rows_of(*change, &case);
                    if let Some(done) = self.carry_out(write, Some(turn), visible, degraded, command, key).await? {
                        return Ok(done);
                    }
                }
                Decision::Ask { requests, budget } => {
                    drop(turn);
                    if let Some(done) = self.replay(key, actor).await? {
                        return Ok(done);
                    }
                    gates.ask(self, command, requests, budget).await;
                }
                Decision::Refuse { refusal, record } => {
                    // After the load: if this command's twin caused the refusal, its key is stored by now.
                    if let Some(done) = self.replay(key, actor).await? {
                        return Ok(done);
                    }
                    let Some(record) = record else { return Err(refusal.into()) };
                    if self
                        .writer
                        .commit(self.rows_of(*record, &case), Some(turn))
                        .await
                        .map_err(|error| error.before_commit())?
                        == Committed::Won
                    {
                        return Err(refusal.into());
                    }
                }
                Decision::Dismiss(_) => break,
            }
        }
        Err(Failure::Conflict)
    }

    async fn open(
        &self,
        case_type: &Arc<CaseType>,
        opening: &mut Opening<'_>,
        gates: &mut Gates,
        command: &Command,
        key: Option<IdempotencyKey>,
    ) -> Result<Done, Failure> {
        let input = Input::Command(command.clone());
        for _ in 0..MAX_ROUNDS {
            let unopened = Arc::new(opening.case());
            match decide(case_type, &unopened, &input, &gates.verdicts, unopened.created_at) {
                Decision::Commit(mut change) => {
                    let visible = self.visible_as(Arc::new(change.case.clone()), case_type.clone(), &command.actor);
                    let visible = visible.map_err(|_| Refusal::Forbidden(command.action.clone()))?;
                    let degraded = std::mem::take(&mut change.degraded);
                    let write = opening.rows_of(*change, &unopened);
                    if let Some(done) = self.carry_out(write, None, visible, degraded, command, key).await? {
                        return Ok(done);
                    }
                    opening.look_again().await?;
                }
                Decision::Ask { requests, budget } => {
                    if let Some(done) = self.replay(key, &command.actor).await? {
                        return Ok(done);
                    }
                    opening.look_again().await?;
                    gates.ask(self, command, requests, budget).await;
                }
                Decision::Refuse { refusal, .. } => return Err(refusal.into()),
                Decision::Dismiss(_) => break,
            }
        }
        Err(Failure::Conflict)
    }

    /// Gives nothing if the command lost a race and must be decided again.
    async fn carry_out(
        &self,
        mut write: Write,
        turn: Option<Turn>,
        visible: Visible,
        degraded: Vec<String>,
        command: &Command,
        key: Option<IdempotencyKey>,
    ) -> Result<Option<Done>, Failure> {
        self.check_size(&write)?;
        let changed = write.case.as_ref().map_or_else(|| visible.case.clone(), |row| row.case.clone());
        write.key = key.map(|key| key.row(changed.id, &degraded));
        match self.writer.commit(write, turn).await? {
            Committed::Won => Ok(Some(Done { case: visible.changed_to(changed), replayed: false, degraded })),
            Committed::Repeat => self.replay(key, &command.actor).await,
            Committed::Lost => Ok(None),
        }
    }

    /// A repeat may meet a refusal that the first did not, such as its own reference.
    async fn unless_replayed(
        &self,
        result: Result<Done, Failure>,
        command: &Command,
        key: Option<IdempotencyKey>,
    ) -> Result<Done, Failure> {
        match result {
            Err(failure) if !matches!(failure, Failure::Store(_)) => {
                self.replay(key, &command.actor).await?.ok_or(failure)
            }
            other => other,
        }
    }

    pub async fn visible(&self, case: Arc<Case>, actor: &Arc<Actor>) -> Result<Visible, Failure> {
        let case_type = self.catalog.of(&case).await?;
        self.visible_as(case, case_type, actor)
    }

    fn visible_as(&self, case: Arc<Case>, case_type: Arc<CaseType>, actor: &Arc<Actor>) -> Result<Visible, Failure> {
        let newest = self.catalog.newest(&case.type_name).unwrap_or_else(|| case_type.clone());
        Visible::new(case, case_type, newest, actor.clone()).ok_or(Failure::NotFound("case"))
    }
}
