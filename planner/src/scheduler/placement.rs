//! Gives ready tasks to free nodes, and second attempts to stragglers.

use std::time::Duration;

use plimsoll_common::ids::{AttemptId, NodeId, TaskId};

use super::{Attempt, Instruction, Scheduler};
use crate::graph::Role;

/// How many ready tasks a node looks at before it gives up on finding one that it may run.
const LOOKAHEAD: usize = 64;
/// A straggler has run this many times as long as its kind does on average, and this long.
const STRAGGLER_FACTOR: u32 = 2;
const STRAGGLER_AGE: Duration = Duration::from_secs(2);

impl Scheduler {
    pub(super) fn place_ready_tasks(&mut self, now: Duration) {
        let mut passed_over = Vec::new();
        while self.ready.first().is_some_and(|first| self.is_due(first.task))
            && let Some(node) = self.nodes.next_free()
        {
            match self.hosted_task(node).map(|task| (task, node)).or_else(|| self.any_task(node)) {
                Some((task, chosen)) => {
                    self.start(task, chosen, now);
                    self.nodes.enqueue(node);
                }
                None => passed_over.push(node),
            }
        }
        passed_over.into_iter().for_each(|node| self.nodes.enqueue(node));
    }

    /// A ready task whose input `node` stores.
    fn hosted_task(&mut self, node: NodeId) -> Option<TaskId> {
        for name in &self.nodes.get(node).names {
            let Some(tasks) = self.hosted.get_mut(name) else { continue };
            while tasks.pop_front_if(|task| !self.ready.contains(&self.graph.turn(*task))).is_some()
            {
            }
            if let Some(&task) = tasks.front().filter(|&&task| !self.troubles.contains_key(&task)) {
                return self.may_run(task, node).then_some(task);
            }
        }
        None
    }

    /// The first task that `node` may run; but a free node that has the task's input comes first.
    fn any_task(&self, node: NodeId) -> Option<(TaskId, NodeId)> {
        let mut candidates = self.ready.iter().map(|turn| turn.task).take(LOOKAHEAD);
        let task = candidates.find(|&task| self.is_due(task) && self.may_run(task, node))?;
        let hosts = self.hosts.get(&task).into_iter().flatten();
        let named = hosts.flat_map(|host| self.nodes.named(host)).copied();
        let sorts = matches!(self.graph.task(task).role, Role::Sort);
        let inputs = sorts.then(|| self.graph.input_tasks(task)).into_iter().flatten();
        let mut holders =
            named.chain(inputs.flat_map(|map| self.graph.runs_of(map)).map(|run| run.node));
        let holder =
            holders.find(|&holder| self.nodes.is_free(holder) && self.may_run(task, holder));
        Some((task, holder.unwrap_or(node)))
    }

    fn may_run(&self, task: TaskId, node: NodeId) -> bool {
        let is_full =
            self.policy.maps_per_node.is_some_and(|most| self.nodes.get(node).maps >= most);
        !(is_full && self.is_map(task))
            && self.troubles.get(&task).is_none_or(|troubles| {
                let is_unwelcome =
                    |node| troubles.avoid.contains(&node) || troubles.too_small.contains(&node);
                !(troubles.too_small.contains(&node)
                    || is_unwelcome(node) && self.nodes.has_good_other(is_unwelcome))
            })
    }

    /// A part of a stream waits until the oldest unfinished one is near.
    fn is_due(&self, task: TaskId) -> bool {
        let is_near = |(oldest, _): (TaskId, _)| task.0 < oldest.0 + 2 * self.nodes.slots();
        !self.policy.ordered || self.graph.merge_front().is_none_or(is_near)
    }

    fn start(&mut self, task: TaskId, node: NodeId, now: Duration) {
        let attempt = self.next_attempt;
        self.next_attempt = AttemptId(attempt.0 + 1);
        self.ready.remove(&self.graph.turn(task));
        self.running.entry(task).or_default().push(attempt);
        self.attempts.insert(attempt, Attempt { task, node, started: now, cancelled: false });
        self.nodes.occupy(node, self.is_map(task));
        self.instructions.push(Instruction::Start { node, task, attempt });
    }

    pub(super) fn back_up_stragglers(&mut self, now: Duration) {
        let is_straggling = |attempt: &&Attempt| {
            let usual = self.durations.get(&self.graph.kind(attempt.task));
            let age = now - attempt.started;
            age > STRAGGLER_AGE
                && usual.is_some_and(|&(count, total)| age > total / count * STRAGGLER_FACTOR)
                && self.running.get(&attempt.task).is_some_and(|running| running.len() == 1)
                && !attempt.cancelled
                && self.graph.is_runnable(attempt.task)
        };
        let stragglers = self.attempts.values().filter(is_straggling);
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
        passed_over.into_iter().for_each(|node| self.nodes.enqueue(node));
    }
}
