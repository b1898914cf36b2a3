//! Gives ready tasks to free nodes, and second attempts to stragglers.

use std::time::Duration;

use plimsoll_common::ids::{AttemptId, NodeId, StepId, TaskId, TaskRef};

use super::{Attempt, Decision, Scheduler};

/// How many ready tasks of a step a node looks at before it gives up on finding one to run.
const LOOKAHEAD: usize = 64;
/// A straggler has run this many times as long as its kind does on average, and this long.
const STRAGGLER_FACTOR: u32 = 2;
const STRAGGLER_AGE: Duration = Duration::from_secs(2);
/// For each slot, this many parts of a stream may be made ahead of their turn.
const STREAM_WINDOW_PER_SLOT: u32 = 2;

impl Scheduler {
    pub(super) fn place_ready_tasks(&mut self, now: Duration) {
        let mut passed_over = Vec::new();
        loop {
            let steps = self.steps_in_turn();
            if steps.is_empty() {
                break;
            }
            let Some(node) = self.nodes.next_free() else { break };
            match steps.into_iter().find_map(|step| self.choose_task(step, node)) {
                Some((task, chosen)) => {
                    self.start(task, chosen, now);
                    self.nodes.enqueue(node);
                }
                None => passed_over.push(node),
            }
        }
        for node in passed_over {
            self.nodes.enqueue(node);
        }
    }

    /// The steps that have a task to start. The one that runs fewest goes first, so that
    /// independent steps share the cores.
    fn steps_in_turn(&self) -> Vec<StepId> {
        let has_task = |step: &StepId| {
            let first = self.steps[step.index()].ready.first();
            first.is_some_and(|first| self.is_due(step.task(first.task)))
        };
        let mut steps: Vec<_> = self.graph.step_ids().filter(has_task).collect();
        steps.sort_by_key(|step| self.steps[step.index()].running.len());
        steps
    }

    /// A task for `node`, or for another free node that holds the task's input.
    fn choose_task(&mut self, step: StepId, node: NodeId) -> Option<(TaskRef, NodeId)> {
        if let Some(task) = self.hosted_task(step, node) {
            return Some((task, node));
        }
        let queue = &self.steps[step.index()];
        let mut candidates = queue.ready.iter().map(|turn| step.task(turn.task)).take(LOOKAHEAD);
        let task = candidates.find(|&task| self.is_due(task) && self.may_run(task, node))?;
        let hosts = queue.splits.hosts.get(&task.id).into_iter().flatten();
        let named = hosts.flat_map(|host| self.nodes.named(host)).copied();
        let mut holders =
            named.chain(self.nodes.has_several().then(|| self.input_holder(task)).flatten());
        let holder =
            holders.find(|&holder| self.nodes.is_free(holder) && self.may_run(task, holder));
        Some((task, holder.unwrap_or(node)))
    }

    /// A ready task whose input file `node` stores.
    fn hosted_task(&mut self, step: StepId, node: NodeId) -> Option<TaskRef> {
        let (graph, queue) = (self.graph.step(step), &mut self.steps[step.index()]);
        let is_ready = |task: TaskId| queue.ready.contains(&graph.turn(task));
        for name in &self.nodes.get(node).names {
            let Some(tasks) = queue.splits.hosted.get_mut(name) else { continue };
            while tasks.front().is_some_and(|&task| !is_ready(task)) {
                tasks.pop_front();
            }
            if let Some(&id) = tasks.front().filter(|task| !queue.failures.contains_key(task)) {
                return self.may_run(step.task(id), node).then_some(step.task(id));
            }
        }
        None
    }

    fn may_run(&self, task: TaskRef, node: NodeId) -> bool {
        let queue = &self.steps[task.step.index()];
        let most_maps = queue.policy.maps_per_node.unwrap_or(u32::MAX);
        if self.graph.task(task).is_map() && self.nodes.get(node).maps >= most_maps {
            return false;
        }
        let Some(record) = queue.failures.get(&task.id) else { return true };
        if record.too_small.contains(&node) {
            return false;
        }
        let is_unwelcome = |node| record.avoid.contains(&node) || record.too_small.contains(&node);
        !is_unwelcome(node) || !self.nodes.has_good_other(is_unwelcome)
    }

    /// A part of a stream waits until the writing has come near it.
    fn is_due(&self, task: TaskRef) -> bool {
        let window = STREAM_WINDOW_PER_SLOT * self.nodes.slots();
        let front = self.steps[task.step.index()].stream_front;
        front.is_none_or(|front| task.id.0 < front.0 + window)
    }

    fn start(&mut self, task: TaskRef, node: NodeId, now: Duration) {
        let attempt = self.next_attempt;
        self.next_attempt = AttemptId(attempt.0 + 1);
        let queue = &mut self.steps[task.step.index()];
        queue.ready.remove(&self.graph.step(task.step).turn(task.id));
        queue.running.entry(task.id).or_default().push(attempt);
        let is_map = self.graph.task(task).is_map();
        self.attempts
            .insert(attempt, Attempt { task, is_map, node, started: now, is_cancelled: false });
        self.nodes.occupy(node, is_map);
        self.decisions.push(Decision::Start { node, task, attempt });
    }

    fn is_straggling(&self, attempt: &Attempt, now: Duration) -> bool {
        let (task, age) = (attempt.task, now - attempt.started);
        let (graph, queue) = (self.graph.step(task.step), &self.steps[task.step.index()]);
        if attempt.is_cancelled || !queue.policy.backups || age <= STRAGGLER_AGE {
            return false;
        }
        let usual = queue.durations.get(&graph.kind(task.id));
        usual.is_some_and(|&(count, total)| age > total / count * STRAGGLER_FACTOR)
            && self.running(task).len() == 1
            && graph.is_runnable(task.id)
            && (queue.has_sources || !attempt.is_map)
    }

    pub(super) fn back_up_stragglers(&mut self, now: Duration) {
        let stragglers = self.attempts.values().filter(|it| self.is_straggling(it, now));
        let mut stragglers: Vec<_> =
            stragglers.map(|slow| (slow.started, slow.task, slow.node)).collect();
        stragglers.sort();
        let mut passed_over = Vec::new();
        while !stragglers.is_empty()
            && let Some(node) = self.nodes.next_free()
        {
            let suits = |&(_, task, slow): &_| slow != node && self.may_run(task, node);
            match stragglers.iter().position(suits) {
                Some(position) => {
                    self.start(stragglers.remove(position).1, node, now);
                    self.nodes.enqueue(node);
                }
                None => passed_over.push(node),
            }
        }
        for node in passed_over {
            self.nodes.enqueue(node);
        }
    }
}
