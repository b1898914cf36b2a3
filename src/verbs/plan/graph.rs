//! The task graph as SVG: a column for each stage, with neighbouring tasks grouped when many.
//!
//! Steps stand below each other, with an arrow in the margin from each to those that read it.

use std::collections::{BTreeSet, HashMap};

use bstr::ByteSlice;
use maud::{Markup, html};
use plimsoll_common::summary::TaskKind;
use plimsoll_planner::{Preview, StepPreview, TaskPreview};

use super::stages::{heading, sources, stages, work};
use crate::side_file::Kind;
use crate::terminal::{count, printable};

const MOST_BOXES: usize = 12;
const BOX_WIDTH: usize = 170;
const BOX_HEIGHT: usize = 44;
const COLUMN_PITCH: usize = 290;
const ROW_PITCH: usize = 54;
const MARGIN: usize = 24;
const TOP: usize = 92;
const TITLE_Y: usize = 34;
/// About the width of a letter in a title.
const TITLE_LETTER: usize = 9;
/// The room for the arrows between steps.
const GUTTER: usize = 90;

struct Group<'a> {
    tasks: &'a [&'a TaskPreview],
    x: usize,
    y: usize,
}

pub(super) const KIND: Kind = Kind { name: "a task graph", recognises: is_graph };

fn is_graph(head: &[u8]) -> bool {
    head.starts_with(b"<svg ") && head.contains_str(", capacity ")
}

/// The drawing of one step.
struct Panel {
    content: Markup,
    width: usize,
    height: usize,
}

pub(super) fn draw(plan: &Preview) -> Markup {
    let panels: Vec<_> = plan.steps.iter().map(panel).collect();
    let gutter = if panels.len() > 1 { GUTTER } else { 0 };
    let width = gutter + panels.iter().map(|panel| panel.width).max().unwrap_or(0);
    let (mut tops, mut height) = (HashMap::new(), 0);
    for (step, panel) in plan.steps.iter().zip(&panels) {
        tops.insert(&step.name, height);
        height += panel.height;
    }
    html! {
        svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(height)
            viewBox={ "0 0 " (width) " " (height) }
            font-family="Inter, system-ui, sans-serif" font-size="13" fill="#16232c"
        {
            rect width="100%" height="100%" fill="#fff" {}
            @for (step, panel) in plan.steps.iter().zip(&panels) {
                @let top = tops[&step.name];
                @if gutter == 0 {
                    (panel.content)
                } @else {
                    g transform={ "translate(" (gutter) " " (top) ")" } {
                        rect x="8" y="6" width=(width - gutter - 16) height=(panel.height - 12)
                            rx="10" fill="#f8fafb" stroke="#d5dde3" {}
                        (panel.content)
                    }
                }
                @for source in &step.from { (arrow(tops[source], top)) }
            }
        }
    }
}

/// From the panel that starts at one height to that at another. A longer arrow swings wider.
fn arrow(from_top: usize, to_top: usize) -> Markup {
    let (x, y1, y2) = (GUTTER + 8, from_top + TOP, to_top + TITLE_Y - 5);
    let swing = x - (30 + (y2 - y1) / 12).min(x);
    html! {
        path fill="none" stroke="#586a76" stroke-width="1.5"
            d=(format!("M{x},{y1} C{swing},{y1} {swing},{y2} {},{y2}", x - 8)) {}
        path fill="#586a76" d=(format!("M{x},{y2} l-9,-5 v10 z")) {}
    }
}

fn panel(plan: &StepPreview) -> Panel {
    let stages = stages(plan);
    let columns: Vec<Vec<_>> = stages
        .iter()
        .map(|stage| stage.tasks.chunks(stage.tasks.len().div_ceil(MOST_BOXES)).collect())
        .collect();
    let rows = columns.iter().map(Vec::len).max().unwrap_or(0);
    let left = |column| MARGIN + column * COLUMN_PITCH;
    let mut groups = Vec::new();
    for (column, chunks) in columns.iter().enumerate() {
        let top = TOP + (rows - chunks.len()) * ROW_PITCH / 2;
        let group = |(row, &tasks)| Group { tasks, x: left(column), y: top + row * ROW_PITCH };
        groups.extend(chunks.iter().enumerate().map(group));
    }
    let members =
        || groups.iter().enumerate().flat_map(|(i, it)| it.tasks.iter().map(move |task| (task, i)));
    let homes: HashMap<_, _> = members().map(|(task, group)| (task.id, group)).collect();
    let mut edges = BTreeSet::new();
    for (task, to) in members() {
        edges.extend(task.needs.iter().filter_map(|need| Some((*homes.get(need)?, to))));
    }

    let tasks = count(plan.tasks.len() as u64, "task");
    let partitions = count(plan.partitions.into(), "partition");
    let mut title = format!("{tasks}, capacity {}, {partitions}", plan.capacity);
    if let Some(heading) = heading(plan) {
        title = format!("{heading}: {title}");
    }
    let columns_end = left(columns.len().max(2) - 1) + BOX_WIDTH;
    let width = columns_end.max(MARGIN + title.chars().count() * TITLE_LETTER) + MARGIN;
    let height = TOP + rows * ROW_PITCH + MARGIN / 2;
    let content = html! {
        text x=(MARGIN) y=(TITLE_Y) font-size="16" font-weight="600" { (title) }
        @for (column, stage) in stages.iter().enumerate() {
            text x=(left(column)) y=(TOP - 14) fill="#586a76" {
                (stage.name) ": " (count(stage.tasks.len() as u64, "task"))
            }
        }
        g fill="none" stroke="#8496a3" stroke-opacity="0.45" {
            @for (from, to) in edges { path d=(curve(&groups[from], &groups[to])) {} }
        }
        @for group in &groups { (boxed(group)) }
    };
    Panel { content, width, height }
}

fn curve(from: &Group<'_>, to: &Group<'_>) -> String {
    let (x1, y1, x2, y2) =
        (from.x + BOX_WIDTH, from.y + BOX_HEIGHT / 2, to.x, to.y + BOX_HEIGHT / 2);
    let middle = x1.midpoint(x2);
    format!("M{x1},{y1} C{middle},{y1} {middle},{y2} {x2},{y2}")
}

fn boxed(group: &Group<'_>) -> Markup {
    let first = group.tasks[0];
    let (stroke, fill) = match first.kind {
        TaskKind::Map | TaskKind::Emap => ("#1f6fb2", "#e6f0f9"),
        TaskKind::Sort => ("#7653c4", "#efeafa"),
        TaskKind::Shuffle => ("#1b7a58", "#e4f4ee"),
    };
    html! {
        g transform={ "translate(" (group.x) " " (group.y) ")" } {
            @if group.tasks.len() == 1 { title { (printable(&sources(first))) } }
            rect width=(BOX_WIDTH) height=(BOX_HEIGHT) rx="7" fill=(fill) stroke=(stroke) {}
            text x="12" y="18" font-weight="600" {
                @match group.tasks {
                    [_, .., last] => { "tasks " (first.id) "-" (last.id) }
                    _ => { "task " (first.id) }
                }
            }
            text x="12" y="35" font-size="12" fill="#586a76" { (work(group.tasks)) }
        }
    }
}
