//! A case type's states and the ways between them, drawn.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::color::Color;
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

use super::{Mask, in_words};
use crate::case::{Actor, Rights};
use crate::definition::{CaseType, FromStates, PREVIOUS, Trigger};

/// The time that a layout takes grows faster than the drawing.
const MAX_SVG_ARROWS: usize = 500;
const STATE_FONT: usize = 17;
/// The layout library leaves a full square for each letter, so it is told of a smaller font than is drawn.
const LABEL_FONT: usize = 12;
/// Puts each label beside its line.
const STYLE: &str = "<style>text[class] { font-family: system-ui, sans-serif }
text:not(.a17) { font-size: 14px; fill: #3c4555; text-anchor: end; transform: translateX(-5px) }</style>";
/// The content security policy to serve a drawing under.
pub const SVG_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const MARKED: u32 = 0x1f56b8ff;

/// What an SVG shows on top of the type itself.
#[derive(Default)]
pub struct Marks {
    pub current: Option<String>,
    /// From and to; the first is empty for the opening.
    pub taken: HashSet<(String, String)>,
    /// A second line, by state.
    pub captions: HashMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, serde::Deserialize, utoipa::ToSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum DiagramFormat {
    #[default]
    Mermaid,
    Svg,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Node<'a> {
    Start,
    /// Stands for `from: any`, which would otherwise be an arrow from every state.
    AnyOpenState,
    State(&'a str),
}

pub struct Diagram<'a> {
    case_type: &'a CaseType,
    marks: Marks,
    /// Whether it tells of the steps that open a case or go through a list.
    shows_steps: bool,
    nodes: Vec<Node<'a>>,
    /// By the indexes of their nodes, each with what triggers it.
    arrows: IndexMap<(usize, usize), Vec<String>>,
}

impl<'a> Diagram<'a> {
    /// With every state.
    pub fn new(case_type: &'a CaseType) -> Self {
        Self {
            shows_steps: true,
            ..Self::showing(case_type, |state| state)
        }
    }

    /// With the states that the caller sees.
    pub fn for_caller(case_type: &'a CaseType, actor: &Arc<Actor>) -> Self {
        let rights = Rights::at_best(&case_type.access, actor);
        if Mask::or_public(case_type, rights.as_ref()).is_staff_view() {
            Self::new(case_type)
        } else {
            Self::showing(case_type, |state| case_type.shown_state(state))
        }
    }

    fn showing(case_type: &'a CaseType, shown: impl Fn(&'a str) -> &'a str) -> Self {
        let mut nodes: indexmap::IndexSet<Node> = [Node::Start]
            .into_iter()
            .chain(
                case_type
                    .states
                    .keys()
                    .map(|state| Node::State(shown(state))),
            )
            .collect();
        let mut arrows: IndexMap<_, Vec<String>> = IndexMap::new();
        for (from, (trigger, outcomes)) in case_type.ways() {
            let allowed = match trigger {
                Trigger::Action(name) | Trigger::Unavailable(name) => {
                    case_type.actions.get(name).map(|action| &action.from)
                }
                Trigger::Event(name) => case_type.events.get(name).map(|event| &event.from),
                Trigger::Expiry(_) | Trigger::Overdue(_) | Trigger::Exit(_) => None,
            };
            for target in outcomes.targets() {
                let is_from_any = matches!(allowed, Some(Some(FromStates::Any | FromStates::All)))
                    && from.is_some_and(|state| !case_type.is_final(state))
                    && target != PREVIOUS;
                let source = from.map_or(Node::Start, |state| {
                    if is_from_any {
                        Node::AnyOpenState
                    } else {
                        Node::State(shown(state))
                    }
                });
                let back = from
                    .filter(|_| target == PREVIOUS)
                    .map(|state| case_type.predecessors(state).collect());
                for target in back.unwrap_or_else(|| vec![target]) {
                    let named_source = from.filter(|_| !is_from_any);
                    let is_hidden = named_source
                        .into_iter()
                        .chain([target])
                        .any(|state| shown(state) != state);
                    let target = shown(target);
                    if is_hidden && source == Node::State(target) {
                        continue;
                    }
                    let labels = arrows
                        .entry((
                            nodes.insert_full(source).0,
                            nodes.insert_full(Node::State(target)).0,
                        ))
                        .or_default();
                    let label = match trigger {
                        Trigger::Event(kind) => event_label(case_type, kind),
                        other => other.to_string(),
                    };
                    // What leads into or out of a hidden state would tell of it.
                    if !is_hidden && !labels.contains(&label) {
                        labels.push(label);
                    }
                }
            }
        }
        Self {
            case_type,
            marks: Marks::default(),
            shows_steps: false,
            nodes: nodes.into_iter().collect(),
            arrows,
        }
    }

    pub fn with(self, marks: Marks) -> Self {
        Self { marks, ..self }
    }

    pub fn draw(&self, format: DiagramFormat) -> Result<String, &'static str> {
        match format {
            DiagramFormat::Mermaid => Ok(self.mermaid()),
            DiagramFormat::Svg if self.arrows.len() > MAX_SVG_ARROWS => {
                Err("it has over 500 arrows, too many for SVG; ask for Mermaid")
            }
            // The layout library asserts freely.
            DiagramFormat::Svg => catch_unwind(AssertUnwindSafe(|| self.svg()))
                .map_err(|_| "it cannot be laid out as SVG; ask for Mermaid"),
        }
    }

    fn title(&self, node: Node<'a>) -> String {
        match node {
            Node::Start => "New".into(),
            Node::AnyOpenState => "Any open state".into(),
            Node::State(name) => self
                .case_type
                .states
                .get(name)
                .and_then(|state| state.title.as_deref().map(String::from))
                .unwrap_or_else(|| in_words(name)),
        }
    }

    /// A line for each step of the state that opens a case or goes through a list.
    fn notes(&self, node: Node) -> Vec<String> {
        let state = match node {
            Node::State(name) if self.shows_steps => self.case_type.states.get(name),
            _ => None,
        };
        let awaited = state.into_iter().flat_map(|state| &state.awaits);
        let notes = awaited.filter_map(|name| {
            let step = self.case_type.steps.get(name)?;
            let opens = step.child_type().map(|child| format!("opens {child}"));
            match step.each {
                Some(_) => Some(format!("{} for each item", opens.as_ref().unwrap_or(name))),
                None => opens,
            }
        });
        notes.collect()
    }

    fn was_taken(&self, from: usize, to: usize) -> bool {
        let is_drawn = |state: &str| {
            self.nodes
                .iter()
                .position(|node| *node == Node::State(state))
                .is_some_and(|own| self.arrows.contains_key(&(own, to)))
        };
        let mut sources = self
            .marks
            .taken
            .iter()
            .filter(|(_, target)| self.nodes[to] == Node::State(target));
        sources.any(|(source, _)| match self.nodes[from] {
            Node::Start => source.is_empty(),
            Node::AnyOpenState => !source.is_empty() && !is_drawn(source),
            Node::State(name) => source == name,
        })
    }

    fn element(&self, node: Node<'a>) -> Element {
        let name = if let Node::State(name) = node {
            name
        } else {
            ""
        };
        let (caption, is_visited) = (
            self.marks.captions.get(name),
            self.marks.taken.iter().any(|(_, target)| target == name),
        );
        let (line, width, fill) = match node {
            _ if self.marks.current.as_deref() == Some(name) => (MARKED, 4, 0xffe08aff),
            _ if is_visited || caption.is_some() => (MARKED, 2, 0xd5e4fbff),
            Node::State(_) if self.is_final(node) => (0x586274ff, 2, 0xe6e8ecff),
            Node::State(_) => (0x858e9cff, 1, 0xffffffff),
            Node::Start | Node::AnyOpenState => (0xffffffff, 0, 0xf5f6f8ff),
        };
        let lines: Vec<String> = [self.title(node).replace(char::is_control, " ")]
            .into_iter()
            .chain(self.notes(node))
            .chain(caption.cloned())
            .collect();
        let widest = lines
            .iter()
            .map(|line| line.chars().count())
            .max()
            .unwrap_or_default();
        let size = Point::new(
            widest as f64 * 10.0 + 28.0,
            lines.len() as f64 * 18.0 + 20.0,
        );
        let look = StyleAttr::new(
            Color::new(line),
            width,
            Some(Color::new(fill)),
            6,
            STATE_FONT,
        );
        let shape = ShapeKind::new_box(&lines.join("\n"));
        Element::create(shape, look, Orientation::TopToBottom, size)
    }

    fn is_final(&self, node: Node) -> bool {
        matches!(node, Node::State(name) if self.case_type.is_final(name))
    }

    fn mermaid(&self) -> String {
        let id = |index: usize| {
            if index == 0 {
                "[*]".into()
            } else {
                format!("s{index}")
            }
        };
        let escaped = |text: &str| {
            text.chars()
                .map(|c| {
                    if c.is_alphanumeric() || " _-.,()".contains(c) {
                        c.to_string()
                    } else {
                        format!("#{};", u32::from(c))
                    }
                })
                .join("")
        };
        let nodes = self.nodes.iter().enumerate().skip(1);
        let states = nodes
            .clone()
            .map(|(index, node)| format!("state \"{}\" as s{index}", escaped(&self.title(*node))));
        let notes = nodes.clone().flat_map(|(index, node)| {
            self.notes(*node)
                .into_iter()
                .map(move |note| format!("s{index} : {}", escaped(&note)))
        });
        let arrows = self.arrows.iter().map(|((from, to), labels)| {
            let colon = if labels.is_empty() { "" } else { ": " };
            format!(
                "{} --> {}{colon}{}",
                id(*from),
                id(*to),
                escaped(&labels.join(", "))
            )
        });
        let ends = nodes
            .filter(|(_, node)| self.is_final(**node))
            .map(|(index, _)| format!("s{index} --> [*]"));
        format!(
            "stateDiagram-v2\n{}",
            states
                .chain(notes)
                .chain(arrows)
                .chain(ends)
                .map(|line| format!("    {line}\n"))
                .join("")
        )
    }

    fn svg(&self) -> String {
        let mut graph = VisualGraph::new(Orientation::TopToBottom);
        let handles: Vec<_> = self
            .nodes
            .iter()
            .map(|node| graph.add_node(self.element(*node)))
            .collect();
        for ((from, to), labels) in &self.arrows {
            let mut arrow = Arrow::simple(&labels.join(", "));
            let (line, width) = if self.was_taken(*from, *to) {
                (MARKED, 2)
            } else {
                (0x98a1aeff, 1)
            };
            arrow.look = StyleAttr::new(Color::new(line), width, None, 0, LABEL_FONT);
            graph.add_edge(arrow, handles[*from], handles[*to]);
        }
        let mut writer = SVGWriter::new();
        graph.do_it(false, false, false, &mut writer);
        writer
            .finalize()
            .replace("</svg>", &format!("{STYLE}</svg>"))
    }
}

fn event_label(case_type: &CaseType, kind: &str) -> String {
    match case_type
        .events
        .get(kind)
        .and_then(|rule| rule.link.as_ref())
    {
        Some(link) => format!("{kind} ({link})"),
        None => kind.into(),
    }
}
