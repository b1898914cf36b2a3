//! Opens each step's input when the driver asks, and holds the chunks of its streams.

use std::{collections::HashMap, sync::Arc};

use plimsoll_common::{
    Result,
    io::ReadAt,
    location::InputFile,
    task::{DatasetRuns, PlannedStep, Work},
};
use plimsoll_storage::Storage;

use super::{
    Shell,
    feeder::{ChunkTokens, Feeder},
    mailbox::{Message, spawn},
};
use crate::{
    driver::{Event, InputRequest},
    plan::OpenStep,
};

#[derive(Default)]
pub(super) struct StepInput {
    /// The latest that the driver has made. Answers to any other are dropped.
    request: Option<InputRequest>,
    open: Option<Arc<OpenStep>>,
    planned: Option<Arc<PlannedStep>>,
    tokens: Option<ChunkTokens>,
    splits_fed: u32,
    /// By the number of their split.
    chunks: HashMap<u32, Arc<dyn ReadAt>>,
}

impl StepInput {
    pub fn planned(&self) -> Arc<PlannedStep> {
        self.planned.clone().expect("a step is open before its tasks start")
    }

    /// Counts a split, and holds its chunk if it has one.
    pub fn keep_chunk(&mut self, request: InputRequest, chunk: Option<Arc<dyn ReadAt>>) {
        if self.request == Some(request) {
            self.chunks.extend(chunk.map(|chunk| (self.splits_fed, chunk)));
            self.splits_fed += 1;
        }
    }

    pub fn chunk_of(&self, work: &Work) -> Option<Arc<dyn ReadAt>> {
        let Work::Map { number, .. } = work else { return None };
        self.chunks.get(number).cloned()
    }

    pub fn chunk_used(&mut self, number: u32, is_kept: bool) {
        if !is_kept {
            self.chunks.remove(&number);
        }
        if let Some(tokens) = &self.tokens {
            tokens.take_one();
        }
    }

    pub fn stop_feed(&mut self) {
        (self.request, self.tokens) = (None, None);
    }
}

impl Shell {
    pub(super) fn open(
        &mut self,
        request: InputRequest,
        datasets: &[DatasetRuns],
        guesses_cuts: bool,
    ) -> Result<()> {
        let step = request.step;
        self.inputs[step.index()] = StepInput { request: Some(request), ..StepInput::default() };
        if let Some(open) = &self.plan.opened[step.index()]
            && (guesses_cuts || !open.splits.has_guesses())
        {
            self.backlog.push_back(Message::Opened { request, result: Ok(open.clone()) });
            return Ok(());
        }
        let file = |dataset: &DatasetRuns| InputFile {
            location: self.plan.step(dataset.file.step).file_name(dataset.file.number).into(),
            size: Some(dataset.bytes()),
            version: 0,
            dataset: Some(dataset.file),
        };
        let (files, storage) = (datasets.iter().map(file).collect(), self.storage_with(datasets));
        let (plan, sender) = (self.plan.clone(), self.surroundings.mailbox.sender());
        let open = move || {
            let open = |storage| {
                plan.step(step).open(plan.job, files, guesses_cuts, &storage, &plan.memory)
            };
            let result = storage.and_then(open).map(Arc::new);
            let _ = sender.send(Message::Opened { request, result });
        };
        spawn("opener", open).map(drop)
    }

    pub(super) fn on_opened(
        &mut self,
        request: InputRequest,
        result: Result<Arc<OpenStep>>,
    ) -> Option<Event> {
        let input = &mut self.inputs[request.step.index()];
        if input.request != Some(request) {
            return None;
        }
        input.open = result.as_ref().ok().cloned();
        let is_placed = self.driver.graph().step(request.step).places_parts;
        let planned =
            |open: &OpenStep| PlannedStep { is_placed, ..PlannedStep::clone(&open.planned) };
        input.planned = input.open.as_deref().map(planned).map(Arc::new);
        Some(Event::Opened { request, result: result.map(drop) })
    }

    pub(super) fn feed(&mut self, request: InputRequest, datasets: &[DatasetRuns]) -> Result<()> {
        let storage = self.storage_with(datasets);
        let input = &mut self.inputs[request.step.index()];
        (input.request, input.splits_fed) = (Some(request), 0);
        let storage = match storage {
            Ok(storage) => storage,
            Err(error) => {
                self.tell_driver(Event::Fed { request, result: Err(error) });
                return Ok(());
            }
        };
        let feeder = Feeder {
            request,
            open: input.open.clone().expect("a step is open before it is fed"),
            storage,
            server: self.surroundings.server.clone(),
            sender: self.surroundings.mailbox.sender(),
            spooler: (!self.abilities.shares_process).then(|| self.spooler.clone()),
        };
        input.tokens = Some(feeder.start(self.plan.step(request.step))?);
        Ok(())
    }

    /// The job's storage, in which the results of other steps can be opened like files.
    fn storage_with(&self, datasets: &[DatasetRuns]) -> Result<Storage> {
        let mut files = HashMap::new();
        for dataset in datasets {
            let data =
                dataset.open(|run| self.nodes.get(run.node)?.session.open_run(run.info.id))?;
            files.insert(dataset.file, data);
        }
        Ok(self.surroundings.storage.with_datasets(files))
    }
}
