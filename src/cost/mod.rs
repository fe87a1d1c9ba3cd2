//! What a pool's warmth has cost, and what size would cost less. No I/O.

pub mod advice;
pub mod cold;
mod model;
pub mod present;
pub mod price;
pub mod report;
pub mod subject;
mod usage;
