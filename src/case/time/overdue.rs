//! Opens a task with its due date, and takes its `overdue` outcome when that has passed.

use crate::case::assignment::person_in;
use crate::case::draft::Draft;
use crate::case::time::deadlines::provisional_date;
use crate::case::variables::Extras;
use crate::case::{Attempt, Concern, Fault, OpenTask, Pauses, TimerKind};
use crate::definition::Task;

impl Draft<'_> {
    pub fn open_task(
        &mut self,
        name: &str,
        task: &Task,
        extras: Extras,
    ) -> Result<OpenTask, Fault> {
        let mut assignee = match &task.assignee {
            Some(template) => person_in("assignee", &self.render(template, extras)?)?,
            None => None,
        };
        // Someone who may not do the task would only keep it from those who may.
        if let Some(barred) =
            assignee.take_if(|id| self.case.check_four_eyes(&task.not_by, id).is_err())
        {
            self.remark(format!(
                "the task `{name}` is not assigned to {barred}, whom its `not_by` bars"
            ));
        }
        let term = task
            .due
            .map(|period| self.calendar().term(self.now, period));
        Ok(OpenTask {
            due: term.map(|term| term.due),
            is_provisional: term.is_some_and(|term| term.provisional),
            assignee,
            was_overdue: false,
            pauses: Pauses::default(),
        })
    }

    /// The open round of the task that is due first, unless it has had its outcome.
    fn next_overdue(&self, step: &str) -> Option<(&Attempt, &OpenTask)> {
        let open = self
            .case
            .open_tasks()
            .filter(|attempt| attempt.step == step);
        let tasks = open.filter_map(|attempt| Some((attempt, attempt.task.as_ref()?)));
        tasks
            .filter(|(_, task)| task.due.is_some() && !task.was_overdue)
            .min_by_key(|(_, task)| task.due)
    }

    /// Sets the step's timer anew, after one of its rounds has begun or ended.
    pub fn arm_overdue(&mut self, step: &str) {
        let kind = TimerKind::Overdue(step.into());
        let has_outcome = self
            .case_type
            .task(step)
            .is_some_and(|task| task.overdue.is_some());
        self.drop_concern(&Concern::Timer(kind.clone()));
        self.case.runtime.timers.retain(|timer| timer.kind != kind);
        if has_outcome && let Some(due) = self.next_overdue(step).and_then(|(_, task)| task.due) {
            self.arm(kind, due);
        }
    }

    /// The task stays open, unless its outcome leaves the state that awaits it.
    pub fn become_overdue(&mut self, step: &str) -> Result<(), Fault> {
        let case_type = self.case_type;
        let (Some(task), Some((attempt, open))) = (case_type.task(step), self.next_overdue(step))
        else {
            return Ok(());
        };
        let (operation, mut open) = (attempt.operation, open.clone());
        if open.is_provisional
            && let Some(period) = task.due
        {
            let term = open
                .pauses
                .term(self.calendar(), attempt.started_at, period);
            if term.provisional {
                return Err(provisional_date());
            }
            open.due = Some(term.due);
            open.is_provisional = false;
        }
        let is_overdue = open.due.is_some_and(|due| due <= self.now);
        open.was_overdue = is_overdue;
        self.edit(operation, |attempt| attempt.task = Some(open));
        self.arm_overdue(step);
        // A task that `start` began can outlast its case, which it must not reopen.
        match &task.overdue {
            Some(outcomes) if is_overdue && !self.case.closed => {
                self.take(outcomes, Extras::default())
            }
            _ => Ok(()),
        }
    }
}
