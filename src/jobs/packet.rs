//! Packs one case's file into a zip, with only what its caller may see.

use askama::Template;
use futures_util::TryStreamExt;
use serde_json::Value;

use super::archive::{Archive, Compression};

use super::entries::for_each_entry;
use super::runner::{Halt, Runner};
use crate::case::{CaseId, Document, Entry};
use crate::engine::{Access, Engine, Failure};
use crate::expr::json::{plain, to_text};
use crate::queries;
use crate::store::{EntryKind, Output, StoreError, next_chunk};
use crate::view::{CaseView, DocumentView, EntryView, NoteView, Visible};

/// The summary is made in memory, so it shows this much of the history and of the notes. The JSON files have all.
const PRINTED_BYTES: usize = 4 << 20;

#[derive(Template)]
#[template(path = "packet.html", config = ".askama.toml")]
struct Summary<'a> {
    title: &'a str,
    case: &'a CaseView<'a>,
    fields: Vec<(&'a str, String)>,
    history: &'a [EntryView],
    notes: &'a [NoteView],
    documents: &'a [DocumentView<'a>],
    is_abridged: bool,
}

/// The start of a list, for the summary.
struct Printed<Item> {
    items: Vec<Item>,
    /// Of all the items that were offered.
    bytes: usize,
}

impl<Item: serde::Serialize> Printed<Item> {
    fn new() -> Self {
        Self {
            items: Vec::new(),
            bytes: 0,
        }
    }

    fn offer(&mut self, item: Item) {
        self.bytes += to_text(&item).len();
        if !self.is_abridged() {
            self.items.push(item);
        }
    }

    fn is_abridged(&self) -> bool {
        self.bytes > PRINTED_BYTES
    }
}

pub(super) async fn run(runner: &mut Runner<'_>, id: CaseId) -> Result<(), Halt> {
    let engine = runner.engine;
    let case = engine.load(id).await?.ok_or(Failure::NotFound("case"))?;
    let visible = engine.visible(case, runner.actor).await?;
    engine
        .record_access([&visible], Access::Packed(runner.job.id))
        .await?;
    let mut packet = Packet::begin(runner).await?;
    packet.add_case(runner, visible, "").await?;
    packet.finish(runner).await
}

/// A zip that is being made. It cannot be resumed, so after a takeover it is made anew.
pub(super) struct Packet {
    pub archive: Archive,
    /// The cases in it that could still be erased, each with how many of its items had been withdrawn.
    cases: Vec<(CaseId, usize)>,
}

impl Packet {
    pub async fn begin(runner: &mut Runner<'_>) -> Result<Self, Halt> {
        runner.start_over().await?;
        runner.job.total = Some(1);
        Ok(Self {
            archive: Archive::new()?,
            cases: Vec::new(),
        })
    }

    /// `folder` is empty, or ends with a slash.
    pub async fn add_case(
        &mut self,
        runner: &mut Runner<'_>,
        visible: Visible,
        folder: &str,
    ) -> Result<(), Halt> {
        let (engine, archive) = (runner.engine, &mut self.archive);
        let documents: Vec<Document> = visible.documents().cloned().collect();
        runner.job.total = runner.job.total.map(|total| total + documents.len() as i64);
        archive.folder = folder.into();
        archive.add("summary.html", summary(engine, &visible).await?.as_bytes())?;
        add_json_files(archive, engine, &visible).await?;
        self.cases.extend(
            visible
                .erasable_id()
                .map(|id| (id, visible.withdrawn_items())),
        );
        // The rest can take minutes, for which a large case must not stay in memory.
        drop(visible);
        for (index, document) in documents.iter().enumerate() {
            add_document(archive, engine, index + 1, document).await?;
            runner.save_part(1, Output::default()).await?;
        }
        archive.folder.clear();
        Ok(())
    }

    pub async fn finish(self, runner: &mut Runner<'_>) -> Result<(), Halt> {
        let mut file = tokio::fs::File::from_std(self.archive.finish()?);
        loop {
            let bytes = next_chunk(&mut file).await?;
            if bytes.is_empty() {
                break;
            }
            runner
                .save_part(
                    0,
                    Output::about(bytes, self.cases.iter().map(|(id, _)| *id)),
                )
                .await?;
        }
        // A withdrawal takes the packets that it finds. One that came before these chunks could not find this one.
        for (id, withdrawn) in self.cases {
            let now = runner.engine.load(id).await?;
            if now.is_none_or(|case| case.withdrawn_items() != withdrawn) {
                return Err(StoreError::Gone.into());
            }
        }
        runner.save(1, Output::default(), None::<()>).await?;
        Ok(())
    }
}

async fn add_document(
    archive: &mut Archive,
    engine: &Engine,
    number: usize,
    document: &Document,
) -> Result<(), Halt> {
    // Documents are mostly compressed already.
    archive.start(
        &format!("documents/{number}-{}", file_name(&document.name)),
        Compression::None,
    )?;
    let mut chunks = std::pin::pin!(engine.read_blob(document.id));
    while let Some(chunk) = chunks.try_next().await? {
        archive.write(&chunk)?;
    }
    if archive.end() != document.sha256 {
        return Err(Halt::Failed(format!(
            "the document {} no longer has the checksum that it was stored with",
            document.id
        )));
    }
    Ok(())
}

async fn add_json_files(
    archive: &mut Archive,
    engine: &Engine,
    visible: &Visible,
) -> Result<(), Halt> {
    archive.add_json("case.json", &queries::view(engine, visible).await)?;

    let mut reader = visible.history();
    let mut history = archive.start_list("history.json")?;
    let add_entry = |entry| match reader.show(entry) {
        Some(view) => history.push(&view),
        None => Ok(()),
    };
    for_each_entry(engine, visible, EntryKind::Any, add_entry).await?;
    history.end()?;

    let mut notes = archive.start_list("notes.json")?;
    let add_note = |entry| match visible.note(entry) {
        Some(note) => notes.push(&note),
        None => Ok(()),
    };
    for_each_entry(engine, visible, EntryKind::Note, add_note).await?;
    notes.end()?;

    Ok(archive.add_json("documents.json", &queries::documents(engine, visible).await)?)
}

/// A page of HTML for printing.
async fn summary(engine: &Engine, visible: &Visible) -> Result<String, Halt> {
    let mut history = Printed::new();
    let mut notes = Printed::new();
    let mut reader = visible.history();
    let offer = |entry: Entry| {
        if entry.is_note
            && let Some(note) = visible.note(entry.clone())
        {
            notes.offer(note);
        }
        if let Some(view) = reader.show(entry) {
            history.offer(EntryView {
                changes: Value::Null,
                before: None,
                input: None,
                ..view
            });
        }
        Ok(())
    };
    for_each_entry(engine, visible, EntryKind::Any, offer).await?;

    engine.add_names(visible.tenant(), &mut history.items).await;
    engine.add_names(visible.tenant(), &mut notes.items).await;
    let case = queries::view(engine, visible).await;
    let case_type = &visible.case_type;
    let mut fields = Vec::new();
    for (name, value) in case.data.as_object().into_iter().flatten() {
        let title = case_type.data.about(name, "title").and_then(Value::as_str);
        fields.push((title.unwrap_or(name), plain(value)));
    }
    let summary = Summary {
        title: visible.mask().title(&case_type.title, &case_type.name),
        case: &case,
        fields,
        history: &history.items,
        notes: &notes.items,
        documents: &queries::documents(engine, visible).await,
        is_abridged: history.is_abridged() || notes.is_abridged(),
    };
    summary
        .render()
        .map_err(|error| Halt::Failed(error.to_string()))
}

/// A name that can neither leave its folder nor be refused by a file system.
pub(super) fn file_name(name: &str) -> String {
    let safe: String = name
        .chars()
        .map(|c| {
            if c.is_alphanumeric() || "._- ()".contains(c) {
                c
            } else {
                '_'
            }
        })
        .collect();
    safe.get(safe.ceil_char_boundary(safe.len().saturating_sub(200))..)
        .unwrap_or_default()
        .trim_end_matches(['.', ' '])
        .into()
}
