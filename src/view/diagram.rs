//! A case type's states and the ways between them, drawn.

use std::panic::{AssertUnwindSafe, catch_unwind};

use indexmap::IndexMap;
use itertools::Itertools;
use layout::backends::svg::SVGWriter;
use layout::core::base::Orientation;
use layout::core::color::Color;
use layout::core::style::StyleAttr;
use layout::std_shapes::render::get_shape_size;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;

use crate::definition::{CaseType, FromStates, PREVIOUS, Trigger};

/// The time that a layout takes grows faster than the drawing.
const MAX_SVG_ARROWS: usize = 500;
const FONT_SIZE: usize = 13;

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
    nodes: Vec<Node<'a>>,
    /// By the indexes of their nodes, each with what triggers it.
    arrows: IndexMap<(usize, usize), Vec<String>>,
}

impl<'a> Diagram<'a> {
    pub fn new(case_type: &'a CaseType) -> Self {
        let mut nodes: indexmap::IndexSet<Node> =
            [Node::Start].into_iter().chain(case_type.states.keys().map(|state| Node::State(state))).collect();
        let mut arrows: IndexMap<_, Vec<String>> = IndexMap::new();
        for (from, (trigger, outcomes)) in case_type.ways() {
            let allowed = match trigger {
                Trigger::Action(name) | Trigger::Unavailable(name) => {
                    case_type.actions.get(name).map(|action| &action.from)
                }
                Trigger::Event(name) => case_type.events.get(name).map(|event| &event.from),
                Trigger::Expiry(_) | Trigger::Exit(_) => None,
            };
            for target in outcomes.targets() {
                let is_from_any = matches!(allowed, Some(Some(FromStates::Any))) && target != PREVIOUS;
                let source =
                    from.map_or(Node::Start, |state| if is_from_any { Node::AnyOpenState } else { Node::State(state) });
                let back = from.filter(|_| target == PREVIOUS).map(|state| case_type.predecessors(state).collect());
                for target in back.unwrap_or_else(|| vec![target]) {
                    let labels = arrows
                        .entry((nodes.insert_full(source).0, nodes.insert_full(Node::State(target)).0))
                        .or_default();
                    let label = trigger.to_string();
                    labels.extend((!labels.contains(&label)).then_some(label));
                }
            }
        }
        Self { case_type, nodes: nodes.into_iter().collect(), arrows }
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

    fn title(&self, node: Node<'a>) -> &'a str {
        match node {
            Node::Start => "new",
            Node::AnyOpenState => "any open state",
            Node::State(name) => {
                self.case_type.states.get(name).and_then(|state| state.title.as_deref()).unwrap_or(name)
            }
        }
    }

    fn is_final(&self, node: Node) -> bool {
        matches!(node, Node::State(name) if self.case_type.is_final(name))
    }

    fn mermaid(&self) -> String {
        let id = |index: usize| if index == 0 { "[*]".into() } else { format!("s{index}") };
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
        let states = nodes.clone().map(|(index, node)| format!("state \"{}\" as s{index}", escaped(self.title(*node))));
        let arrows = self
            .arrows
            .iter()
            .map(|((from, to), labels)| format!("{} --> {}: {}", id(*from), id(*to), escaped(&labels.join(", "))));
        let ends = nodes.filter(|(_, node)| self.is_final(**node)).map(|(index, _)| format!("s{index} --> [*]"));
        format!("stateDiagram-v2\n{}", states.chain(arrows).chain(ends).map(|line| format!("    {line}\n")).join(""))
    }

    fn svg(&self) -> String {
        let mut graph = VisualGraph::new(Orientation::TopToBottom);
        let handles: Vec<_> = (self.nodes.iter())
            .map(|node| {
                let (width, fill) = match node {
                    Node::State(_) if self.is_final(*node) => (3, 0xe4e4e4ff),
                    Node::State(_) => (1, 0xe3eefcff),
                    Node::Start | Node::AnyOpenState => (0, 0xfff4d6ff),
                };
                let shape = ShapeKind::new_box(&self.title(*node).replace(char::is_control, " "));
                let size = get_shape_size(Orientation::TopToBottom, &shape, FONT_SIZE, false);
                let look = StyleAttr::new(Color::fast("black"), width, Some(Color::new(fill)), 6, FONT_SIZE);
                graph.add_node(Element::create(shape, look, Orientation::TopToBottom, size))
            })
            .collect();
        for ((from, to), labels) in &self.arrows {
            let mut arrow = Arrow::simple(&labels.join("\n"));
            arrow.look = StyleAttr::new(Color::fast("gray"), 1, None, 0, FONT_SIZE);
            graph.add_edge(arrow, handles[*from], handles[*to]);
        }
        let mut writer = SVGWriter::new();
        graph.do_it(false, false, false, &mut writer);
        writer.finalize()
    }
}
