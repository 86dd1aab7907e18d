//! Where a view has a person's id, and the field beside it for their name.

use super::{CaseView, DocumentView, EntryView, NoteView, StepView, TaskView};

/// An id, if the view has one there, and the place for its name.
pub type NamePlace<'v> = (Option<&'v str>, &'v mut Option<String>);

/// The ids are those that the view shows, so a name never tells more than its id does.
pub trait Named {
    fn people(&mut self) -> Vec<NamePlace<'_>>;
}

impl Named for CaseView<'_> {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        let mut places = vec![
            (self.assignee, &mut self.assignee_name),
            (self.created_by, &mut self.created_by_name),
        ];
        places.extend(self.steps.values_mut().flat_map(StepView::people));
        places
    }
}

impl Named for StepView<'_> {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        let mut places = vec![(self.assignee, &mut self.assignee_name)];
        places.extend(self.items.iter_mut().flatten().flat_map(StepView::people));
        places
    }
}

impl Named for TaskView<'_> {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        vec![(self.assignee, &mut self.assignee_name)]
    }
}

impl Named for EntryView {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        vec![(self.actor.as_deref(), &mut self.actor_name)]
    }
}

impl Named for NoteView {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        vec![(self.author.as_deref(), &mut self.author_name)]
    }
}

impl Named for DocumentView<'_> {
    fn people(&mut self) -> Vec<NamePlace<'_>> {
        vec![
            (self.uploaded_by, &mut self.uploaded_by_name),
            (self.verified_by, &mut self.verified_by_name),
        ]
    }
}
