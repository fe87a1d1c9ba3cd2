//! Replays starts through a model of the scheduler and the autoscaler, and fits a schedule with it.

mod days;
pub mod demand;
pub mod fit;
pub mod platform;
pub mod policy;
pub mod replay;
mod windows;
