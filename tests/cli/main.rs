//! The commands, run as a user runs them, against a real control plane.

#[path = "../support/mod.rs"]
mod support;

mod cluster;
mod faults;
mod plugin;
mod proxy;
mod terminal;

mod agent;
mod boost;
mod bystanders;
mod completion;
mod config;
mod connection;
mod doctor;
mod foresight;
mod forgeries;
mod gaps;
mod habits;
mod holding;
mod install;
mod manual;
mod network;
mod node_autoscalers;
mod offline;
mod parsers;
mod partial;
mod pause;
mod placement_oracle;
mod pool_errors;
mod preemption;
mod preview;
mod preview_oracle;
mod priority_class;
mod prompts;
mod real_autoscalers;
mod report;
mod rounds;
mod scale;
mod schedule;
mod scheduler_oracle;
mod secrets;
mod set;
mod starts;
mod status;
mod stop;
mod trust;
mod uninstall;
mod upgrade;
mod verify;
mod why_space;
