//! A mistake in a file that someone wrote, and how it is shown.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

#[derive(Debug, Clone, PartialEq)]
pub struct Mistake {
    pub file: String,
    pub place: Option<Place>,
    pub message: String,
    pub help: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
    pub length: usize,
    pub source_line: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.iter().map(Mistake::to_string).collect::<Vec<_>>().join("\n\n"))]
pub struct Mistakes(pub Vec<Mistake>);

impl From<Mistake> for Mistakes {
    fn from(mistake: Mistake) -> Self {
        Self(vec![mistake])
    }
}

impl Mistake {
    pub fn in_file(file: impl fmt::Display, message: impl fmt::Display) -> Self {
        Self { file: file.to_string(), place: None, message: message.to_string(), help: None }
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Place { line, column, length, source_line }) = &self.place else {
            return write!(formatter, "error: {}: {}", self.file, self.message);
        };
        let byte = |character| source_line.char_indices().nth(character).map_or(source_line.len(), |(byte, _)| byte);
        let start = column.saturating_sub(1);
        let marked = AnnotationKind::Primary.span(byte(start)..byte(start + length.max(&1)));
        let snippet = Snippet::source(source_line).line_start(*line).path(&self.file).annotation(marked);
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        let report = Level::ERROR.primary_title(&self.message).element(snippet).elements(help);
        formatter.write_str(&Renderer::plain().render(&[report]))
    }
}

/// The known name that was probably meant, or else all of them.
pub fn suggestion<'a>(written: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(&written.to_lowercase(), &name.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) >= 0.5 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("choose from `{}`", known.join("`, `")),
        None => "none is declared".into(),
    }
}
