//! The implementation of `kubectl warmpool`. `docs/architecture.md` has the map.

mod agent;
mod autoscalers;
mod capacity;
mod change;
mod cli;
mod cluster;
mod cost;
mod doctor;
mod engine;
mod files;
mod objects;
mod output;
mod pool;
mod preview;
mod prometheus;
mod report;
mod scheduling;
mod snapshot;
mod text;

#[cfg(test)]
mod rules;

pub use cli::main;
